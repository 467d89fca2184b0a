package dashboard

import (
	"cmp"
	"crypto/rand"
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// previewers matches the programs that fetch a link because it was pasted into a chat or a mail.
var previewers = regexp.MustCompile(`(?i)bot\b|preview|crawler|spider|externalhit|whatsapp|ms-office`)

// getLandingURL returns next, a path below the session's root, if the caller may
// open that part of the dashboard, and else the caller's home page.
func getLandingURL(v *pageRequest, caller *domain.Credential, next string) string {
	home, allowed := v.Root+operatorRoot, []string{operatorRoot, strings.TrimSuffix(workspaceRoot, "/")}
	if !caller.IsOperator() {
		home, allowed = v.EndpointsURL(caller.Workspace), []string{workspaceRoot + caller.Workspace.String()}
	}
	for _, prefix := range allowed {
		if target := parseLocalURL(next, prefix); target != "" {
			return v.Root + target
		}
	}
	return home
}

// getPortalLandingURL is getLandingURL for a portal link's next, which is relative to the workspace.
func getPortalLandingURL(v *pageRequest, caller *domain.Credential) string {
	next := strings.TrimPrefix(v.r.URL.Query().Get("next"), "/")
	if next != "" {
		next = workspaceRoot + caller.Workspace.String() + "/" + next
	}
	return getLandingURL(v, caller, next)
}

func showHome(v *pageRequest) error { return v.redirect(getPortalLandingURL(v, v.caller)) }

func askToken(v *pageRequest) error {
	return v.render("sign-in", "Sign in", signInPage{v, v.d.oidc != nil})
}

func signIn(v *pageRequest) error {
	token := v.Form.Get("token")
	v.Form.Del("token") // a token is never sent back
	caller, err := v.services.Auth.Authenticate(v.ctx, token)
	if domain.ErrorCodeOf(err) == domain.Unauthenticated {
		err = &domain.Error{Code: domain.Unauthenticated, Field: "token", Detail: "this key or token is unknown, revoked or expired; check that all of it was copied"}
	}
	if err != nil {
		return v.renderFormError(err, askToken)
	}
	return enterDashboard(v, caller, token, v.Form.Get("next"))
}

// enterDashboard starts a session for a key or token, and redirects to next or
// the caller's home page. It never replaces a session that another tab may be using.
func enterDashboard(v *pageRequest, caller *domain.Credential, token, next string) error {
	v.useSlot("")
	if existing := v.cookies.read[session](sessionCookie); existing != nil {
		if _, err := v.services.Auth.AuthenticateSignIn(v.ctx, existing.Token, existing.ID); err == nil {
			v.useSlot(newSlot(keySlotPrefix, rand.Text()))
		}
	}
	if err := startSession(v, caller, token); err != nil {
		return err
	}
	return v.redirect(getLandingURL(v, caller, next))
}

// enterPortal uses a link up, unless a program is only previewing it. Should
// that guess be wrong, the person gets a button.
func enterPortal(v *pageRequest) error {
	r := v.r
	v.Display = parseDisplayOptions(r.URL.Query())
	speculative := cmp.Or(r.Header.Get("Sec-Purpose"), r.Header.Get("Purpose")) != ""
	if r.Method != http.MethodPost && (r.Method == http.MethodHead || speculative || previewers.MatchString(r.UserAgent())) {
		return v.render("portal", "Open the dashboard", v)
	}
	v.useSlot(newSlot(portalSlotPrefix, r.PathValue("token")))
	caller, token, err := v.services.Auth.OpenSession(v.ctx, r.PathValue("token"))
	if domain.ErrorCodeOf(err) == domain.Unauthenticated {
		// A reloaded frame, or a second click, finds the link's session in its slot.
		return v.redirect(v.Root + (&url.URL{Path: "/", RawQuery: r.URL.RawQuery}).String())
	} else if err != nil {
		return err
	}
	if err := startSession(v, caller, token); err != nil {
		return err
	}
	return v.redirect(getPortalLandingURL(v, caller))
}

func parseDisplayOptions(query url.Values) displayOptions {
	options := displayOptions{Embedded: query.Get("embedded") == "true"}
	if theme := query.Get("theme"); theme == "light" || theme == "dark" {
		options.Theme = theme
	}
	return options
}

func signOut(v *pageRequest) error {
	if err := v.services.Auth.EndSession(v.ctx, v.caller, v.session.ID); err != nil {
		return err
	}
	v.cookies.drop(sessionCookie)
	return v.redirect(v.Root + "/")
}

// renderSignedOut responds to a request that has no live session. Someone who
// came by a portal link has no token to give, and is never asked for one.
func renderSignedOut(v *pageRequest) error {
	v.viewer, v.Base, v.CSRF = viewer{}, "", ""
	if strings.HasPrefix(v.slot, portalSlotPrefix) || v.r.Header.Get("X-Live") != "" {
		v.status, v.Display = http.StatusUnauthorized, cmp.Or(v.Display, parseDisplayOptions(v.r.URL.Query()))
		return v.render("session-ended", "Session ended", v)
	}
	signIn := url.URL{Path: v.d.basePath + signInPath}
	if !v.isPost() && v.r.URL.Path != "/" {
		signIn.RawQuery = url.Values{"next": {v.r.URL.RequestURI()}}.Encode()
	}
	return v.redirect(signIn.String())
}
