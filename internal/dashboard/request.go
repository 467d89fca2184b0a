package dashboard

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"net/http"
	"strings"
	"unicode/utf8"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
)

// maxFormBytes fits the largest body, percent-encoded, in the verification form.
const maxFormBytes = 1 << 20

var (
	errForged    = domain.NewError(domain.Forbidden, "this form came from another site or an earlier session, so nothing was changed; reload the page and try again")
	errSignedOut = errors.New("signed out")
)

// pageRequest is one request. Its exported fields and methods are for the templates.
type pageRequest struct {
	viewer
	d        *Dashboard
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	status   int
	services *service.Services

	cookies cookieJar
	session session
	slot    string

	Brand   *brand
	Display displayOptions
	// Root starts every URL of this session: the base path, then the slot.
	Root string
	// Base is Root followed by the root of this workspace's pages, or of the operator's.
	Base    string
	section string
	CSRF    string
	// Form holds what was posted, or else the query.
	Form *form
}

// public serves a page that needs no session.
func (d *Dashboard) public(handle func(*pageRequest) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &pageRequest{d: d, services: d.services, w: w, r: r, ctx: r.Context(), status: http.StatusOK, Brand: d.brand, Form: &form{Values: r.URL.Query()}}
		slot, _ := r.Context().Value(slotKey{}).(string)
		v.useSlot(slot)
		err := readForm(v)
		if err == nil {
			err = handle(v)
		}
		if err != nil {
			v.renderError(err)
		}
	})
}

func (d *Dashboard) private(section string, handle func(*pageRequest) error) http.Handler {
	return d.public(func(v *pageRequest) error {
		v.section = section
		if err := authenticate(v); err != nil {
			return err
		}
		if err := openScope(v); err != nil {
			return err
		}
		v.scope.IfMatch = domain.IfMatch(v.Form.Get(etagField))
		return handle(v)
	})
}

func readForm(v *pageRequest) error {
	if !v.isPost() {
		return nil
	}
	v.r.Body = http.MaxBytesReader(v.w, v.r.Body, maxFormBytes)
	err := v.r.ParseForm()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return domain.NewError(domain.TooLarge, "the form holds more than %d KiB; go back and shorten it", maxFormBytes>>10)
	} else if err != nil {
		return domain.NewError(domain.Invalid, "the form could not be read; reload the page and try again")
	}
	// JSON cannot carry other bytes, so nothing below the API expects them.
	for _, values := range v.r.PostForm {
		if !utf8.ValidString(strings.Join(values, " ")) {
			return domain.NewError(domain.Invalid, "the form holds text that is not UTF-8; reload the page and try again")
		}
	}
	v.Form.Values = v.r.PostForm
	return nil
}

func (v *pageRequest) isPost() bool { return v.r.Method == http.MethodPost }

func openScope(v *pageRequest) error {
	if workspace := v.r.PathValue("workspace"); workspace != "" {
		scope, err := v.services.Auth.OpenScope(v.ctx, v.caller, workspace)
		if err == nil {
			v.scope, v.Base = scope, v.Root+workspaceRoot+scope.WorkspaceID().String()
		}
		return err
	}
	if !strings.HasPrefix(v.r.URL.Path, operatorRoot) {
		return nil
	}
	scope, err := v.services.Auth.OpenScope(v.ctx, v.caller, "")
	if err != nil {
		return err
	}
	if v.caller.IsOperator() {
		v.scope, v.Base = scope, v.Root+operatorRoot
	}
	return v.caller.Authorize(domain.ReadSystem, nil)
}

// render renders the whole page before sending any of it.
func (v *pageRequest) render(name, title string, data any) error {
	var content, page bytes.Buffer
	if err := templates().ExecuteTemplate(&content, name, data); err != nil {
		return err
	}
	layout := struct {
		*pageRequest
		Title   string
		Flash   *flash
		Content template.HTML
	}{v, title, v.takeFlash(), template.HTML(content.String())}
	if err := templates().ExecuteTemplate(&page, "layout", layout); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(v.status)
	_, _ = page.WriteTo(v.w)
	return nil
}

func (v *pageRequest) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

var statuses = map[domain.ErrorCode]int{
	domain.Invalid: http.StatusUnprocessableEntity, domain.TooLarge: http.StatusRequestEntityTooLarge,
	domain.Unauthenticated: http.StatusUnauthorized, domain.Forbidden: http.StatusForbidden,
	domain.NotFound: http.StatusNotFound, domain.Conflict: http.StatusConflict, domain.PreconditionFailed: http.StatusPreconditionFailed,
	domain.Overloaded: http.StatusTooManyRequests, domain.Unavailable: http.StatusServiceUnavailable,
}

// renderFormError renders a form again with its error and the submitted values.
func (v *pageRequest) renderFormError(err error, page func(*pageRequest) error) error {
	problem, ok := errors.AsType[*domain.Error](err)
	if !ok || (problem.Code == domain.Forbidden && !v.CanEdit()) {
		return err
	}
	v.status, v.Form.Problem = statuses[problem.Code], problem
	return page(v)
}

// redirectWithResult ends a button's action on the page at to, with the flash done or with err.
func (v *pageRequest) redirectWithResult(err error, to string, done flash) error {
	switch code := domain.ErrorCodeOf(err); {
	case err == nil:
		return v.redirectWithFlash(to, done)
	case code == "" || code == domain.NotFound || code == domain.Unauthenticated || !v.CanEdit():
		return err
	}
	return v.redirectWithFlash(to, flash{Text: formatError(err), Bad: true})
}

var headings = map[domain.ErrorCode]string{
	domain.Forbidden: "You don’t have access to this",
	domain.NotFound:  "Not found", domain.Unavailable: "Back in a moment",
}

func (v *pageRequest) renderError(err error) {
	code := domain.ErrorCodeOf(err)
	if errors.Is(err, errSignedOut) || code == domain.Unauthenticated {
		if err = renderSignedOut(v); err == nil {
			return
		}
	}
	page := struct {
		*pageRequest
		Heading, Detail string
	}{v, headings[code], formatError(err)}
	if v.status = statuses[code]; code == "" {
		if v.ctx.Err() == nil {
			v.d.logger.Error("dashboard request failed", "route", v.r.Pattern, "error", err)
		}
		v.status, page.Detail = http.StatusInternalServerError, "The cause has been logged for the operator. Try again shortly."
	}
	if page.Heading == "" {
		page.Heading = "That didn’t work"
	}
	if v.render("problem", page.Heading, page) != nil {
		http.Error(v.w, page.Detail, v.status)
	}
}
