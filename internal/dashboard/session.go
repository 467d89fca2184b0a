package dashboard

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/producers/commands"
)

// A browser shares cookies between its tabs, so each session has a path prefix
// of its own, its slot, to which its cookies are confined. The first sign-in with
// a key takes the empty slot, so that an operator's URLs can be shared.
const (
	portalSlotPrefix = "/s/p"
	keySlotPrefix    = "/s/k"
	sessionCookie    = "webhooks_session"
)

var slotPattern = regexp.MustCompile(`^/s/[pk][0-9a-f]{12}\b`)

// newSlot derives a slot from seed. A portal link thus always leads to the same
// session, and nobody can aim one at another session's slot.
func newSlot(prefix, seed string) string {
	return fmt.Sprintf("%s%.6x", prefix, sha256.Sum256([]byte(seed)))
}

type slotKey struct{}

// stripRoot removes the base path, unless a proxy has done so, and the slot from a request's path.
func (d *Dashboard) stripRoot(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		prefix := ""
		if strings.HasPrefix(r.URL.Path+"/", d.basePath+"/") {
			prefix = d.basePath
		}
		slot := slotPattern.FindString(r.URL.Path[len(prefix):])
		if prefix += slot; prefix == r.URL.Path {
			http.Redirect(w, r, d.basePath+slot+"/", http.StatusSeeOther)
			return
		}
		http.StripPrefix(prefix, next).ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), slotKey{}, slot)))
	})
}

type session struct {
	Token string `json:"token"`
	// ID lets a session that holds a key or the admin token be ended by itself.
	ID service.SignInID `json:"id"`
	// CSRF must come back with every form.
	CSRF    string         `json:"csrf"`
	Display displayOptions `json:"display"`
}

// displayOptions come from a portal link, and grant nothing.
type displayOptions struct {
	Theme    string `json:"theme,omitempty"`
	Embedded bool   `json:"embedded,omitempty"`
}

// useSlot makes the request's URLs and cookies those of slot.
func (v *pageRequest) useSlot(slot string) {
	v.slot, v.Root = slot, v.d.basePath+slot
	v.cookies = cookieJar{v.d, v.w, v.r, v.Root}
}

// startSession stores a session for caller's token in the request's slot.
func startSession(v *pageRequest, caller *domain.Credential, token string) error {
	id := service.NewSignInID()
	if err := v.services.Auth.AuditSignIn(v.ctx, caller, id); err != nil {
		v.d.logger.Warn("a sign-in could not be audited", "kind", caller.Kind, "key_id", caller.ID, "workspace", caller.Workspace, "error", err)
	}
	return v.cookies.write(sessionCookie, session{token, id, rand.Text(), v.Display}, commands.SessionLife)
}

// authenticate sets the request's session and caller, and checks a form's CSRF token.
func authenticate(v *pageRequest) (err error) {
	s := v.cookies.read[session](sessionCookie)
	if s == nil {
		return errSignedOut
	}
	v.session, v.Display = *s, s.Display
	if v.caller, err = v.services.Auth.AuthenticateSignIn(v.ctx, s.Token, s.ID); err != nil {
		return err
	}
	if v.CSRF = s.CSRF; v.isPost() && subtle.ConstantTimeCompare([]byte(v.Form.Get("csrf")), []byte(s.CSRF)) != 1 {
		return errForged
	}
	return nil
}
