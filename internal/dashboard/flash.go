package dashboard

import "time"

const (
	flashCookie   = "webhooks_flash"
	flashLifetime = time.Minute
)

// flash carries an action's result over the redirect that follows it, so that
// reloading a page never repeats the action or shows a secret again.
type flash struct {
	// Session is the CSRF token of the session that may see it.
	Session string
	Text    string
	Bad     bool
	// Undo is where to post to take the action back.
	Undo string
	// Link offers a next step.
	Link *link
	// Secret is shown once, under the heading Text and above Note. So is
	// PublicKey, which is not secret.
	Secret, PublicKey, Note string
}

// redirectWithFlash redirects to a page that shows f once.
func (v *pageRequest) redirectWithFlash(to string, f flash) error {
	// A cookie holds 4 KiB, and JSON may spend six bytes on a character.
	f.Session, f.Text = v.CSRF, clip(350, f.Text)
	if err := v.cookies.write(flashCookie, f, flashLifetime); err != nil {
		return err
	}
	return v.redirect(to)
}

// takeFlash leaves the flash alone on a live update, which would not show it.
func (v *pageRequest) takeFlash() *flash {
	f := v.cookies.read[flash](flashCookie)
	if f == nil || f.Session != v.CSRF || v.r.Header.Get("X-Live") != "" {
		return nil
	}
	v.cookies.drop(flashCookie)
	return f
}
