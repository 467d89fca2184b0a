package dashboard

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/consumers/destination"
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

// kind is a kind of endpoint, signed or a provider's.
type kind struct {
	destination.Kind
	Signed bool
	Blurb  string
}

// kinds lists the signed kinds, then the chat channels, then the sinks.
func kinds() []kind {
	fields := []destination.Field{{Key: destination.URLField, Label: "URL", Required: true, Help: "the https address that deliveries are posted to"}}
	list := []kind{
		{destination.Kind{Name: domain.KindEvent, Title: "Events", Fields: fields}, true, "Signed, chosen events"},
		{destination.Kind{Name: domain.KindSIEM, Title: "SIEM firehose", Fields: fields, Firehose: true}, true, "Signed, every event"},
	}
	var sinks []kind
	for _, name := range destination.Names() {
		if k, _ := destination.Get(name); k.Firehose {
			sinks = append(sinks, kind{Kind: k, Blurb: "Every event, batched"})
		} else {
			list = append(list, kind{Kind: k, Blurb: "Events as messages"})
		}
	}
	return append(list, sinks...)
}

// kindNamed returns the first of list if none has the name.
func kindNamed(list []kind, name string) kind {
	return list[max(slices.IndexFunc(list, func(k kind) bool { return k.Name == name }), 0)]
}

// endpoint is a webhook as cards and headers show it.
type endpoint struct {
	api.Webhook
	V        *pageRequest
	Path     string
	Type     kind
	Outcomes outcomes
	// ListURL is the page that shows it, for its actions to return to.
	ListURL string
}

func (v *pageRequest) endpointPath() string {
	id, _ := strconv.ParseInt(v.r.PathValue("id"), 10, 64)
	return v.Base + "/endpoints/" + strconv.FormatInt(id, 10)
}

func (v *pageRequest) loadEndpoints(hooks ...api.Webhook) (shown []endpoint, err error) {
	var ids []domain.EndpointID
	for _, w := range hooks {
		ids = append(ids, w.ID)
	}
	now, known := time.Now(), kinds()
	hours, err := v.services.Stats.GetHourly(v.ctx, v.scope, ids, now, chartHours)
	for _, w := range hooks {
		shown = append(shown, endpoint{w, v, v.Base + "/endpoints/" + w.ID.String(), kindNamed(known, w.Kind), outcomesOf(hours[w.ID], now), v.PageURL()})
	}
	return shown, err
}

// loadEndpoint returns the one that the path names.
func (v *pageRequest) loadEndpoint() (endpoint, error) {
	w, err := v.services.Endpoints.GetSettings(v.scope, v.r.PathValue("id"))
	if err != nil {
		return endpoint{}, err
	}
	shown, err := v.loadEndpoints(w)
	return shown[0], err
}

// Name is the description, or else the host.
func (e endpoint) Name() string {
	_, rest, _ := strings.Cut(e.URL, "://")
	host, _, _ := strings.Cut(rest, "/")
	return cmp.Or(strings.TrimSpace(e.Description), host, e.Type.Title)
}

// WhyDisabled says who switched the endpoint off.
func (e endpoint) WhyDisabled() string {
	return map[domain.DisabledBy]string{
		domain.ByUser:    "Switched off by hand. It gets no new deliveries.",
		domain.ByPlan:    "Switched off because the plan allows fewer endpoints.",
		domain.ByGone:    "Switched off because the receiver answered 410 Gone.",
		domain.ByFailing: "Switched off after failing for too long.",
	}[e.DisabledReason]
}

// HasSucceeded reports whether an attempt has succeeded in the charted hours, at the endpoint's current URL.
func (e endpoint) HasSucceeded() (bool, error) {
	if e.Outcomes.Succeeded == 0 || e.URLChangedAt == nil || time.Since(*e.URLChangedAt) > chartHours*time.Hour {
		return e.Outcomes.Succeeded > 0, nil
	}
	q := api.DeliveryQuery{Page: api.Page{Limit: pageSize}, Status: domain.Delivered.String()}
	rows, _, err := e.V.services.Deliveries.ListRows(e.V.ctx, e.V.scope, e.ID.String(), q, false)
	return slices.ContainsFunc(rows, func(row service.DeliveryRow) bool { return row.CompletedAt.After(*e.URLChangedAt) }), err
}

// FirstEvents is as many types as fit on a card.
func (e endpoint) FirstEvents() []string { return e.Events[:min(len(e.Events), 3)] }

// MoreEvents counts the rest.
func (e endpoint) MoreEvents() int { return len(e.Events) - len(e.FirstEvents()) }

// Tabs links the endpoint's pages.
func (e endpoint) Tabs() []link {
	tabs := []link{{URL: e.Path, Label: "All deliveries"}, {URL: e.Path + "/redeliveries", Label: "Redeliveries"},
		{URL: e.Path + "/dead-letters", Label: "Dead letters"}, {URL: e.Path + "/replays", Label: "Replay"}}
	if e.Type.Signed {
		tabs = append(tabs, link{URL: e.Path + "/verification", Label: "Verification"})
	}
	for i := range tabs {
		tabs[i].Current = tabs[i].URL == e.V.getPageURL(nil)
	}
	return tabs
}

// TestTypeField offers the event types whose example a test can send.
func (e endpoint) TestTypeField() field {
	var types []option
	for _, t := range e.V.services.Catalog.ListTypes(e.V.scope).EventTypes {
		types = append(types, option{t.Name, t.Name})
	}
	return (&form{}).Select("type", "Event type", "Its example goes to this endpoint alone, marked as a test.", types).As("test-type")
}

// cardsPerPage bounds the attempt stats that a page reads.
const cardsPerPage = 24

func listEndpoints(v *pageRequest) error {
	live, err := v.services.Endpoints.List(v.ctx, v.scope, false)
	deleted, deletedErr := v.services.Endpoints.ListSettings(v.scope, true)
	if err := cmp.Or(err, deletedErr); err != nil {
		return err
	}
	page := struct {
		*pageRequest
		Cards         []endpoint
		Deleted       []api.Webhook
		CapacityError string
		Searchable    bool
		Pager         pager
	}{pageRequest: v, CapacityError: formatError(v.services.Endpoints.CheckCapacity(v.scope)), Searchable: len(live.Webhooks) > 6}
	search := strings.ToLower(v.Form.text("q"))
	after, _ := strconv.ParseInt(v.Form.Get("cursor"), 10, 64)
	hooks := slices.DeleteFunc(live.Webhooks, func(w api.Webhook) bool {
		return int64(w.ID) <= after || !strings.Contains(strings.ToLower(w.Description+"\n"+w.URL), search)
	})
	var next *string
	if len(hooks) > cardsPerPage {
		hooks, next = hooks[:cardsPerPage], new(hooks[cardsPerPage-1].ID.String())
	}
	if page.Cards, err = v.loadEndpoints(hooks...); err != nil {
		return err
	}
	slices.SortFunc(deleted.Webhooks, func(a, b api.Webhook) int { return b.RestorableUntil.Compare(*a.RestorableUntil) })
	page.Deleted, page.Pager = deleted.Webhooks[:min(len(deleted.Webhooks), api.MaxPage)], newPager(v, v.Form.Get("cursor"), next)
	return v.render("endpoints", "Endpoints", page)
}

func testEndpoint(v *pageRequest) error {
	result, err := v.services.Verification.SendTest(v.ctx, v.scope, v.r.PathValue("id"), api.NewTest{Type: v.Form.Get("type")})
	done := flash{Text: "The test event was delivered."}
	if !result.Delivered {
		done = flash{Text: "The test event was not delivered.", Bad: true}
	}
	if result.Error != nil {
		done.Text += " " + sentence(*result.Error)
	}
	return v.redirectWithResult(err, v.getReturnURL(v.endpointPath()), done)
}

func pauseEndpoint(v *pageRequest) error {
	_, err := v.services.Endpoints.Pause(v.ctx, v.scope, v.r.PathValue("id"))
	return v.redirectWithResult(err, v.getReturnURL(v.endpointPath()), flash{Text: "Endpoint paused. Its deliveries wait until you resume it."})
}

func resumeEndpoint(v *pageRequest) error {
	_, err := v.services.Endpoints.Resume(v.ctx, v.scope, v.r.PathValue("id"))
	return v.redirectWithResult(err, v.getReturnURL(v.endpointPath()), flash{Text: "Endpoint resumed."})
}

func deleteEndpoint(v *pageRequest) error {
	err := v.services.Endpoints.Delete(v.ctx, v.scope, v.r.PathValue("id"))
	return v.redirectWithResult(err, v.Base+"/endpoints", flash{Text: "Endpoint deleted. It can be restored for 24 hours.", Undo: v.endpointPath() + "/restore"})
}

func restoreEndpoint(v *pageRequest) error {
	deleted, err := v.services.Endpoints.ListSettings(v.scope, true)
	if err != nil {
		return err
	}
	restored, err := v.services.Endpoints.Restore(v.ctx, v.scope, v.r.PathValue("id"))
	done := flash{Text: "Endpoint restored, with its queue."}
	if index := slices.IndexFunc(deleted.Webhooks, func(w api.Webhook) bool { return w.ID == restored.ID }); index >= 0 && restored.Status != domain.Disabled {
		deletedAt := deleted.Webhooks[index].RestorableUntil.Add(-domain.RestoreWindow)
		query := url.Values{"since": {deletedAt.Format(inputTime + ":05.000")}, "only": {string(domain.ReplayMissing)}}
		done.Text += " Events published while it was deleted were not queued."
		done.Link = &link{URL: v.endpointPath() + "/replays?" + query.Encode(), Label: "Replay missed events"}
	}
	return v.redirectWithResult(err, v.Base+"/endpoints", done)
}

func askRotation(v *pageRequest) error {
	e, err := v.loadEndpoint()
	if err := cmp.Or(err, v.authorize(domain.Edit)); err != nil {
		return err
	}
	scheme, err := v.services.Verification.GetScheme(v.scope, e.ID.String())
	if err != nil {
		return err
	}
	return v.render("rotate", "Rotate the secret", struct {
		endpoint
		Grace bool
	}{e, scheme.Grace})
}

// graces are the choices of the rotation form. Left out, the service's default applies.
var graces = map[string]*int{"0": new(0), "3600": new(3600), "86400": new(86400), "2592000": new(2592000)}

func rotateSecret(v *pageRequest) error {
	rotated, err := v.services.Endpoints.RotateSecret(v.ctx, v.scope, v.r.PathValue("id"), api.Rotation{GraceSeconds: graces[v.Form.Get("grace_seconds")]})
	if err != nil {
		return v.renderFormError(err, askRotation)
	}
	note := "The old secret has stopped signing. Install the new one now."
	if ends := rotated.PreviousExpiresAt; ends != nil {
		note = "The old secret keeps signing until " + ends.UTC().Format(dateLayout) + "."
	}
	done := newKeyFlash("Secret rotated", rotated.Secret, rotated.PublicKey)
	done.Note = note
	return v.redirectWithFlash(v.endpointPath(), done)
}
