package configfile_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/alecthomas/kong"

	"github.com/hooklog/hooklog/internal/cli/configfile"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

type settings struct {
	Listen       string `env:"TEST_LISTEN" default:":8080"`
	Data         string `env:"TEST_DATA"`
	SecretKey    string `env:"TEST_SECRET_KEY"`
	AllowNetwork []string
	Retention    time.Duration
	Hold         bool
}

type commands struct {
	Serve struct {
		configfile.Flag
		settings
	} `cmd:""`
	Rebuild struct {
		configfile.Flag
		Data string
	} `cmd:""`
}

func parseWithFile(t *testing.T, content string, args ...string) (commands, error) {
	path := filepath.Join(t.TempDir(), "hooklog.yaml")
	assert.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	t.Setenv("HOOKLOG_CONFIG", path)
	var parsed commands
	_, err := kong.Must(&parsed).Parse(args)
	return parsed, err
}

func TestFlagsOverrideVariablesWhichOverrideTheFile(t *testing.T) {
	t.Setenv("TEST_LISTEN", "variable")
	t.Setenv("TEST_DATA", "variable")
	parsed, err := parseWithFile(t, "listen: file\ndata: file\nsecret-key: file", "serve", "--listen", "flag")
	assert.NoError(t, err)
	assert.Equal(t, parsed.Serve.settings, settings{Listen: "flag", Data: "variable", SecretKey: "file"})
}

func TestSpellingsOfOneFile(t *testing.T) {
	const clean = "secret-key: 00123e4\nallow-network: [a, 'b,c']\nretention: 2h\nhold: true\n"
	expected := settings{Listen: ":8080", SecretKey: "00123e4", AllowNetwork: []string{"a", "b,c"}, Retention: 2 * time.Hour, Hold: true}
	for _, content := range []string{
		clean,
		"\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n\r\n"),
		"# comment\n---\n" + clean + "---\n",
		"SECRET_KEY: '00123e4'\n--allow-network:\n  - a\n  - b,c\nRetention: 120m\nhold: Yes",
	} {
		parsed, err := parseWithFile(t, content, "serve")
		assert.NoError(t, err)
		assert.Equal(t, parsed.Serve.settings, expected, content)
	}
}

func TestAnotherCommandUsesTheKeysThatItShares(t *testing.T) {
	parsed, err := parseWithFile(t, "listen: :80\ndata: /srv", "rebuild")
	assert.NoError(t, err)
	assert.Equal(t, parsed.Rebuild.Data, "/srv")
}

func TestErrorsNameTheLineAndTheCause(t *testing.T) {
	for content, expected := range map[string]string{
		"data: a\nlisen: b":         `line 2: unknown key "lisen"; the nearest is "listen"`,
		"data: a\nDATA: b":          "line 2: data is given twice",
		"data: #0f766e":             "line 1: data: has no value",
		"data: [a, b]":              "line 1: data: expected a single value",
		"\nretention: 30":           "line 2: retention: ",
		"# only a comment\n":        "has no settings",
		"listen=:80":                "line 1: expected one flag a line",
		"data: a\n\tlisten: b":      "line 2",
		strings.Repeat("\n", 2<<20): "larger than 1 MiB",
	} {
		_, err := parseWithFile(t, content, "serve")
		assert.ErrorContains(t, err, expected)
	}
}
