package dashboard

import (
	"net/http"
	"time"

	"github.com/hooklog/hooklog/internal/oidc"
)

// OIDCCallbackPath follows the public URL in the redirect URI that the identity provider must know.
const OIDCCallbackPath = signInPath + "/oidc/callback"

const (
	challengeCookie   = "hooklog_oidc"
	challengeLifetime = 10 * time.Minute
)

// pendingSignIn is kept in a cookie while the browser is at the identity provider.
type pendingSignIn struct {
	Challenge oidc.Challenge
	// Next is the page to open afterwards.
	Next string
}

// signInPage is the data of the sign-in form.
type signInPage struct {
	*pageRequest
	HasOIDC bool
}

func (d *Dashboard) registerStaffSignIn(mux *http.ServeMux) {
	if d.oidc != nil {
		mux.Handle("GET "+signInPath+"/oidc", d.public(beginStaffSignIn))
		mux.Handle("GET "+OIDCCallbackPath, d.public(finishStaffSignIn))
	}
}

func beginStaffSignIn(v *pageRequest) error {
	authorizationURL, challenge, err := v.d.oidc.BeginSignIn(v.ctx)
	if err != nil {
		v.d.logger.Warn("a staff sign-in could not begin", "error", err)
		return err
	}
	if err := v.cookies.write(challengeCookie, pendingSignIn{challenge, v.Form.Get("next")}, challengeLifetime); err != nil {
		return err
	}
	http.Redirect(v.w, v.r, authorizationURL, http.StatusSeeOther)
	return nil
}

func finishStaffSignIn(v *pageRequest) error {
	var pending pendingSignIn
	if stored := v.cookies.read[pendingSignIn](challengeCookie); stored != nil {
		pending = *stored
	}
	identity, err := v.d.oidc.FinishSignIn(v.ctx, pending.Challenge, v.r.URL.Query())
	if err != nil {
		v.d.logger.Warn("a staff sign-in failed", "error", err)
		return err
	}
	v.cookies.drop(challengeCookie)
	caller, token, err := v.services.Auth.OpenStaffSession(v.ctx, identity.Subject, identity.Name, identity.Scopes)
	if err != nil {
		return err
	}
	return enterDashboard(v, caller, token, pending.Next)
}
