package cli

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type keysCmd struct {
	tenant
	List       keyListCmd    `cmd:"" default:"withargs" help:"List a workspace's keys, or the operator's."`
	Create     keyCreateCmd  `cmd:"" help:"Make a key, and print its token."`
	Revoke     keyRevokeCmd  `cmd:"" help:"End a key."`
	PortalLink portalLinkCmd `cmd:"" help:"Make a single-use link to a workspace's dashboard."`
	Whoami     whoamiCmd     `cmd:"" help:"Show who the token in use stands for."`
}

func (keysCmd) Help() string {
	return examples("hooklog keys create -w 42 'Support tool' --role viewer", "hooklog keys create --operator backend --scopes publish,portal",
		"hooklog keys portal-link -w 42 --user-id 311 --role admin")
}

type keyOwner struct {
	Operator bool `help:"The operator's keys, which span workspaces."`
}

type keyListCmd struct{ keyOwner }

func (c keyListCmd) Run(s *session) error {
	list := s.client.OperatorKeys
	if !c.Operator {
		ws, err := s.workspace()
		if err != nil {
			return err
		}
		list = ws.Keys
	}
	keys, err := list(s.ctx)
	return console.Table[api.Key]{
		Noun: "key", Header: "ID NAME ROLE SCOPES CREATED EXPIRES",
		Row: func(k api.Key) []any { return []any{k.ID, k.Name, k.Role, k.Scopes, k.CreatedAt, k.ExpiresAt} },
	}.PrintResult(s.Console, keys, err)
}

type keyCreateCmd struct {
	keyOwner
	Name      string         `arg:"" help:"What it is for."`
	Role      *domain.Role   `enum:"viewer,editor,admin,owner" help:"A workspace key's role: viewer, editor, admin or owner."`
	Scopes    []domain.Scope `enum:"publish,portal,read,support,manage" placeholder:"SCOPE" help:"An operator key's scopes: publish, portal, read, support, manage."`
	ExpiresIn time.Duration  `placeholder:"SPAN" help:"How long the key works, such as 12h or 90d; for ever by default."`
}

func (c keyCreateCmd) Run(s *session) error {
	key, err := c.create(s)
	if err == nil && !s.JSON {
		defer s.Note("Keep the token: it is not shown again.")
	}
	return s.show(key, err)
}

func (c keyCreateCmd) create(s *session) (api.Key, error) {
	var expiresAt time.Time
	if c.ExpiresIn != 0 {
		expiresAt = time.Now().Add(c.ExpiresIn).Truncate(time.Second)
	}
	switch {
	case c.Operator && c.Scopes != nil && c.Role == nil:
		return s.client.CreateOperatorKey(s.ctx, api.NewOperatorKey{Name: c.Name, Scopes: c.Scopes, ExpiresAt: expiresAt})
	case c.Operator || c.Scopes != nil || c.Role == nil:
		return api.Key{}, fail(exitUsage, "give --role for a workspace key, or --operator and --scopes for an operator key")
	}
	ws, err := s.workspace()
	if err != nil {
		return api.Key{}, err
	}
	return ws.CreateKey(s.ctx, api.NewAPIKey{Name: c.Name, Role: *c.Role, ExpiresAt: expiresAt})
}

type keyRevokeCmd struct {
	keyOwner
	ID int64 `arg:"" help:"The key's id."`
}

func (c keyRevokeCmd) Run(s *session) error {
	revoke := s.client.RevokeOperatorKey
	if !c.Operator {
		ws, err := s.workspace()
		if err != nil {
			return err
		}
		revoke = ws.RevokeKey
	}
	return s.report(revoke(s.ctx, c.ID), struct{}{}, "Revoked key %d.", c.ID)
}

type portalLinkCmd struct {
	UserID   string      `required:"" placeholder:"ID" help:"The member's id in your application."`
	Role     domain.Role `required:"" enum:"viewer,editor,admin,owner" help:"viewer, editor, admin or owner."`
	Next     string      `placeholder:"PATH" help:"The workspace's page to open, such as /catalogue."`
	Theme    string      `placeholder:"light|dark" help:"By default the user's system decides."`
	Embedded bool        `help:"Hide the user's identity and Sign out."`
}

func (c portalLinkCmd) Run(s *session, ws client.Workspace) error {
	link, err := ws.CreatePortalLink(s.ctx, api.NewPortalLink{UserID: api.Text(c.UserID), Role: c.Role, Next: c.Next, Theme: c.Theme, Embedded: c.Embedded})
	return s.report(err, link, "%s", link.URL)
}

type whoamiCmd struct{}

func (whoamiCmd) Run(s *session) error { return s.show(s.client.Me(s.ctx)) }
