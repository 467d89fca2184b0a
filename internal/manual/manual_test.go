package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil"
)

const root = "../.."

// elsewhere are the pages whose commands need more than a server. The
// receivers' are run by internal/samples, and the others by .ci/run.
var elsewhere = map[string]bool{"receivers": true, "contributing": true}

var shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")

type page struct{ name, path, text string }

func pages(t *testing.T) (list []page) {
	paths, err := filepath.Glob(root + "/docs/*.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range append(paths, root+"/README.md", root+"/CHANGELOG.md") {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		list = append(list, page{strings.TrimSuffix(filepath.Base(path), ".md"), path, string(text)})
	}
	return list
}

// TestPages runs each page's sh blocks, in order, against a server of its own.
// Only the receiver's port differs from what is printed.
func TestPages(t *testing.T) {
	for _, program := range []string{"bash", "curl", "jq"} {
		testutil.RequireProgram(t, program)
	}
	binary := testutil.BuildBinary(t)
	for _, p := range pages(t) {
		var script string
		for _, block := range shellBlock.FindAllStringSubmatch(p.text, -1) {
			script += block[1]
		}
		if script == "" || elsewhere[p.name] {
			continue
		}
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			run(t, binary, script)
		})
	}
}

func run(t *testing.T, binary, script string) {
	log := testutil.Option(func(*node.Config) {})
	if strings.Contains(script, "kcat") {
		testutil.RequireProgram(t, "kcat")
		log = testutil.WithKafka(t)
	}
	server, receiver, bin := testutil.StartServer(t, log), testutil.NewReceiver(t), t.TempDir()
	if err := os.Symlink(binary, filepath.Join(bin, "hooklog")); err != nil {
		t.Fatal(err)
	}
	script = strings.ReplaceAll(script, "localhost:3000", "localhost"+receiver.URL[strings.LastIndex(receiver.URL, ":"):])
	// A refusal fails the page, unless the command itself says otherwise.
	script = "curl() { command curl --fail-with-body \"$@\"; }\n" + script

	ctx, cancel := context.WithTimeout(t.Context(), 2*testutil.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euxo", "pipefail", "-c", script)
	shell.Dir, shell.WaitDelay = t.TempDir(), time.Second
	shell.Env = append(testutil.CleanEnv(), "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"), "no_proxy=localhost,127.0.0.1",
		"HOOKLOG_SERVER="+server.URL, "HOOKLOG_TOKEN="+server.Token)
	if strings.Contains(script, "--from-svix") {
		shell.Env = append(shell.Env, "SVIX_SERVER_URL="+testutil.NewSvixServer(t, receiver.URL).URL, "SVIX_AUTH_TOKEN="+testutil.SvixToken)
	}
	if c := server.Config; c.Brokers != nil {
		shell.Env = append(shell.Env, "HOOKLOG_BROKERS="+strings.Join(c.Brokers, ","), "HOOKLOG_TOPIC_PREFIX="+c.TopicPrefix)
	}
	if output, err := shell.CombinedOutput(); err != nil {
		t.Errorf("%v, after:\n%s", err, output[max(len(output)-4000, 0):])
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.+)$`)
	code       = regexp.MustCompile("(?ms)^```.*?^```|`[^`\n]*`")
	notInSlugs = regexp.MustCompile(`[^a-z0-9 _-]`)
)

func TestLinks(t *testing.T) {
	for _, p := range pages(t) {
		for _, m := range link.FindAllStringSubmatch(code.ReplaceAllString(p.text, ""), -1) {
			target := p.path
			if m[1] != "" {
				target = filepath.Join(filepath.Dir(p.path), m[1])
			}
			if _, err := os.Stat(target); err != nil || (m[2] != "" && !hasHeading(target, m[2])) {
				t.Errorf("%s: the link %s leads nowhere", p.name, m[0][1:])
			}
		}
	}
}

func hasHeading(path, anchor string) bool {
	text, _ := os.ReadFile(path) // a folder has no headings
	for _, m := range heading.FindAllStringSubmatch(string(text), -1) {
		if strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-") == anchor {
			return true
		}
	}
	return false
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	all := pages(t)
	readme := all[len(all)-2]
	for _, p := range all[:len(all)-2] {
		if !strings.Contains(readme.text, "(docs/"+p.name+".md)") {
			t.Errorf("the README does not link to docs/%s.md", p.name)
		}
	}
}

func TestTheDemo(t *testing.T) {
	demo := exec.CommandContext(t.Context(), testutil.BuildBinary(t), "demo", "--once")
	demo.Env = testutil.CleanEnv()
	output, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	for _, want := range []string{"verified, answering 503", "delivered on attempt 2 of 3", "curl "} {
		if !strings.Contains(string(output), want) {
			t.Errorf("the output lacks %q:\n%s", want, output)
		}
	}
}
