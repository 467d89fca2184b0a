package samples

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/testutil/assert"
)

const repository = "../.."

// sample is one receiver.
type sample struct {
	file, scheme string
	// command runs in the folder that holds the files.
	command string
}

func (s sample) name() string { return s.file + "," + s.scheme }

func (s sample) signingScheme() *signing.Scheme { return assert.Must(schemes.Get(s.scheme)) }

var schemes = assert.Must(signing.NewSet("", nil))

var samples = []sample{
	{"server.mjs", "elido", "node server.mjs"},
	{"fastapi_app.py", "elido", "venv/bin/uvicorn fastapi_app:app --port $PORT"},
	{"flask_app.py", "elido", "venv/bin/flask --app flask_app run --port $PORT"},
	{"server.go", "elido", "./server"},
	{"middleware.go", "elido", "./middleware"},
	{"middleware.go", "standard-ed25519", "./middleware"},
	{"webhooks.php", "elido", "php -S 127.0.0.1:$PORT webhooks.php"},
	{"n8n.js", "elido", "node n8n-stand-in.mjs"},
	{"linkharbor.mjs", "linkharbor", "node linkharbor.mjs"},
	{"libraries.mjs", "standard", "node libraries.mjs"},
	{"libraries.mjs", "standard-ed25519", "node libraries.mjs"},
	{"libraries.mjs", "stripe", "node libraries.mjs"},
	{"libraries.mjs", "github", "node libraries.mjs"},
}

func page() string { return string(assert.Must(os.ReadFile(repository + "/docs/receivers.md"))) }

type block struct{ file, language, code string }

func blocks() []block {
	var found []block
	for _, m := range regexp.MustCompile("(?ms)^(?:<!-- sample: (\\S+) -->\n)?```(\\w*)\n(.*?)^```$").FindAllStringSubmatch(page(), -1) {
		found = append(found, block{m[1], m[2], m[3]})
	}
	return found
}

func TestEveryBlockOfCodeIsRun(t *testing.T) {
	run := []string{"vector.sh", "send-test.sh"}
	for _, s := range samples {
		run = append(run, s.file)
	}
	for _, b := range blocks() {
		if b.language != "text" && !slices.Contains(run, b.file) {
			t.Errorf("no test runs the %s block %q that starts %.40q", b.language, b.file, b.code)
		}
	}
}

// extract returns a folder with the page's samples, ready to run.
func extract(t *testing.T) string {
	if testing.Short() {
		t.Skip("-short leaves out the samples")
	}
	installed := os.Getenv("HOOKLOG_TEST_SAMPLES")
	if installed == "" {
		const hint = `HOOKLOG_TEST_SAMPLES is not set; run: eval "$(.ci/samples)"`
		if os.Getenv("CI") == "true" {
			t.Fatal(hint)
		}
		t.Skip(hint)
	}
	dir := t.TempDir()
	assert.NoError(t, os.CopyFS(dir, os.DirFS("testdata")))
	for _, name := range []string{"node_modules", "venv"} {
		assert.NoError(t, os.Symlink(filepath.Join(installed, name), filepath.Join(dir, name)))
	}
	for _, b := range blocks() {
		if b.file == "" {
			continue
		}
		path := filepath.Join(dir, b.file)
		assert.NoError(t, os.WriteFile(path, []byte(b.code), 0o600))
		if b.language == "go" {
			run(t, repository, nil, "go", "build", "-o", strings.TrimSuffix(path, ".go"), path)
		}
	}
	return dir
}

// run returns the output of a command that must succeed.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, output)
	}
	return string(output)
}
