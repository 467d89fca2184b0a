package cli

import (
	"cmp"
	"context"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
)

// briefRetry covers a server that is still starting, and tells soon of one that is not there.
const briefRetry = 2 * time.Second

// remote is embedded by every command that calls the API. Its flags are not
// the root's, so that the server's own commands stay free of them.
type remote struct {
	Server string `group:"Connection" env:"HOOKLOG_SERVER" default:"http://127.0.0.1:8080" placeholder:"URL" help:"The server; http://127.0.0.1:8080 by default."`
	Token  string `group:"Connection" env:"HOOKLOG_TOKEN" placeholder:"TOKEN" help:"By default HOOKLOG_ADMIN_TOKEN, or for a server on this machine the admin-token file in --data."`
	Data   string `group:"Connection" env:"HOOKLOG_DATA" default:"./hooklog-data" placeholder:"DIR" help:"A local server's data directory."`
	JSON   bool   `help:"Print JSON."`
}

// tenant is remote for the commands that work in a workspace.
type tenant struct {
	remote
	Workspace string `short:"w" env:"HOOKLOG_WORKSPACE" placeholder:"ID" help:"The workspace's id or key. A workspace key implies its own."`
}

// globalTenant is tenant for those that the operator can also run across workspaces.
type globalTenant struct {
	tenant
	AllWorkspaces bool `help:"Work across all workspaces, not in one."`
}

// session is what a command's Run method works with. It lasts for one command.
type session struct {
	*console.Console
	ctx    context.Context
	client *client.Client
	config client.Config
	// named is --workspace, and all is --all-workspaces.
	named string
	all   bool
}

// ProvideSession is found by kong, which hands its result to Run.
func (r *remote) ProvideSession(ctx context.Context, con *console.Console) (*session, error) {
	con.JSON = r.JSON
	config := client.Config{URL: cmp.Or(r.Server, "http://127.0.0.1:8080"), RetryFor: briefRetry}
	if !strings.Contains(config.URL, "://") && isLoopback("http://"+config.URL) {
		config.URL = "http://" + config.URL
	}
	var err error
	if config.Token, err = r.token(config.URL); err != nil {
		return nil, err
	}
	c, err := client.New(config)
	if err != nil {
		return nil, exitError{err, exitUsage}
	}
	return &session{Console: con, ctx: ctx, client: c, config: config}, nil
}

func (t *tenant) ProvideSession(ctx context.Context, con *console.Console) (*session, error) {
	s, err := t.remote.ProvideSession(ctx, con)
	if err == nil {
		s.named = t.Workspace
	}
	return s, err
}

func (*tenant) ProvideWorkspace(s *session) (client.Workspace, error) { return s.workspace() }
func (*globalTenant) ProvideScope(s *session) (client.Scope, error)   { return s.scope() }

func (t *globalTenant) ProvideSession(ctx context.Context, con *console.Console) (*session, error) {
	if t.AllWorkspaces && t.Workspace != strings.TrimSpace(os.Getenv("HOOKLOG_WORKSPACE")) {
		return nil, fail(exitUsage, "give --workspace or --all-workspaces, not both")
	}
	s, err := t.tenant.ProvideSession(ctx, con)
	if err == nil {
		s.all = t.AllWorkspaces
	}
	return s, err
}

// token never sends the local server's admin token to another machine.
func (r *remote) token(server string) (string, error) {
	if token := cmp.Or(r.Token, strings.TrimSpace(os.Getenv("HOOKLOG_ADMIN_TOKEN"))); token != "" {
		return token, nil
	}
	const advice = "no token: give --token or HOOKLOG_TOKEN"
	if !isLoopback(server) {
		return "", fail(exitDenied, advice)
	}
	token, err := os.ReadFile(filepath.Join(r.Data, "admin-token"))
	if err != nil {
		return "", fail(exitDenied, "%s, or the directory of a running \"hooklog serve\" in --data (%w)", advice, err)
	}
	return string(token), nil
}

func isLoopback(server string) bool {
	u, err := url.Parse(server)
	if err != nil {
		return false
	}
	addr, _ := netip.ParseAddr(u.Hostname())
	return addr.IsLoopback() || strings.EqualFold(u.Hostname(), "localhost")
}

// persist makes later calls wait out an outage, once the server has responded at all.
func (s *session) persist(retryFor time.Duration) error {
	if _, err := s.client.Me(s.ctx); err != nil {
		return err
	}
	s.config.RetryFor = cmp.Or(retryFor, client.Never)
	s.config.OnRetry = func(err error, wait time.Duration) {
		s.Note("%v; trying again in %s", err, wait.Round(100*time.Millisecond))
	}
	var err error
	s.client, err = client.New(s.config)
	return err
}

// workspaceName is --workspace, or the token's own, or "".
func (s *session) workspaceName() (string, error) {
	if s.named != "" {
		return s.named, nil
	}
	me, err := s.client.Me(s.ctx)
	if err == nil && me.WorkspaceID != domain.Operator {
		s.named = me.WorkspaceID.String()
	}
	return s.named, err
}

func (s *session) workspace() (client.Workspace, error) {
	name, err := s.workspaceName()
	if err == nil && name == "" {
		err = fail(exitUsage, `give a workspace with --workspace or HOOKLOG_WORKSPACE; "hooklog workspaces list" shows them`)
	}
	return s.client.Workspace(name), err
}

// scope spans workspaces only when told to: a forgotten flag must not make an
// endpoint that gets every tenant's events.
func (s *session) scope() (client.Scope, error) {
	if s.all {
		return s.client.Scope, nil
	}
	ws, err := s.workspace()
	return ws.Scope, err
}

// widestScope is the workspace if there is one, and otherwise all of them.
func (s *session) widestScope() (client.Scope, error) {
	name, err := s.workspaceName()
	if name == "" {
		return s.client.Scope, err
	}
	return s.client.Workspace(name).Scope, nil
}

// show prints what a call returned.
func (s *session) show(object any, err error) error {
	if err != nil {
		return err
	}
	return s.Show(object)
}

// report prints a call's result as JSON or as a sentence, unless the call failed.
func (s *session) report(err error, result any, format string, args ...any) error {
	if err != nil {
		return err
	}
	return s.Say(result, format, args...)
}

// irreversible is embedded by the commands that cannot be undone.
type irreversible struct {
	Yes bool `short:"y" help:"Do not ask for confirmation."`
}

func (i irreversible) confirm(s *session, effect string) error {
	switch {
	case i.Yes:
		return nil
	case !console.IsTerminal(s.In):
		return fail(exitUsage, "this %s and cannot be undone; add --yes to go ahead", effect)
	case !s.Confirm(s.ctx, "This "+effect+" and cannot be undone. Go ahead?"):
		return fail(exitFailed, "nothing was changed")
	}
	return nil
}
