package dashboard

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

type logPage struct {
	endpoint
	Dead  bool
	Rows  []service.DeliveryRow
	Pager pager
	// RowsURL shows the same rows again, however many deliveries have been added since.
	RowsURL string
	// NewerCount counts the deliveries before a first page that was reopened by its RowsURL.
	NewerCount int
}

func listDeliveries(v *pageRequest) error  { return showLog(v, false) }
func listDeadLetters(v *pageRequest) error { return showLog(v, true) }

func showLog(v *pageRequest, dead bool) error {
	e, err := v.loadEndpoint()
	if err != nil {
		return err
	}
	f, page := v.Form, logPage{endpoint: e, Dead: dead}
	if !f.Has("limit") {
		f.Set("limit", strconv.Itoa(pageSize))
	}
	q := api.DeliveryQuery{
		Page: f.getPage(), EventType: f.text("event_type"), Status: f.Get("status"), Outcome: f.Get("outcome"), EventID: f.text("event_id"),
		Since: f.getTime("since"), Until: f.getTime("until"),
	}
	var next *string
	page.Rows, next, err = v.services.Deliveries.ListRows(v.ctx, v.scope, e.ID.String(), q, dead)
	if err == nil && q.Cursor != "" && !f.Has("previous") {
		page.NewerCount, err = v.services.Deliveries.CountNewer(v.ctx, v.scope, e.ID.String(), q, dead)
	}
	if err != nil {
		return v.renderFormError(err, func(v *pageRequest) error { return v.render("deliveries", e.Name(), page) })
	}
	if len(page.Rows) == 0 && q.EventID != "" {
		if d, err := v.services.Deliveries.Get(v.ctx, v.scope, e.ID.String(), q.EventID); err == nil {
			return v.redirect(e.Path + "/deliveries/" + d.ID)
		}
	}
	cursor := q.Cursor
	if len(page.Rows) > 0 {
		query := v.r.URL.Query()
		cursor = cmp.Or(cursor, page.Rows[0].Cursor)
		query.Set("cursor", cursor)
		page.RowsURL = v.getPageURL(query)
		page.ListURL = page.RowsURL
	}
	page.Pager = newPager(v, cursor, next)
	return v.render("deliveries", e.Name(), page)
}

// TypeOptions offers the catalogue, and whatever else the address asks for.
func (p logPage) TypeOptions() []option {
	list := options("", "Any event")
	for _, t := range p.V.services.Catalog.ListTypes(p.V.scope).EventTypes {
		list = append(list, option{t.Name, t.Name})
	}
	if asked := p.V.Form.Get("event_type"); !slices.ContainsFunc(list, func(o option) bool { return o.Value == asked }) {
		list = append(list, option{asked, asked})
	}
	return list
}

func listRedeliveries(v *pageRequest) error {
	e, err := v.loadEndpoint()
	if err != nil {
		return err
	}
	list, err := v.services.Deliveries.ListRedeliveries(v.ctx, v.scope, e.ID.String(), v.Form.getPage())
	if err != nil {
		return err
	}
	return v.render("redeliveries", e.Name(), struct {
		endpoint
		Chains []api.Redelivery
		Pager  pager
	}{e, list.Redeliveries, newPager(v, v.Form.Get("cursor"), list.NextCursor)})
}

func showDelivery(v *pageRequest) error {
	e, err := v.loadEndpoint()
	if err != nil {
		return err
	}
	d, retryError, err := v.services.Deliveries.GetWithRetryError(v.ctx, v.scope, e.ID.String(), v.r.PathValue("delivery"))
	if err != nil {
		return err
	}
	curl, err := newCurlCommand(e, d)
	if err != nil {
		return err
	}
	newestFirst := slices.Clone(d.History)
	slices.Reverse(newestFirst)
	return v.render("delivery", "Delivery "+d.ID, struct {
		endpoint
		D          api.DeliveryDetail
		Attempts   []api.Attempt
		RetryError string
		Curl       *curlCommand
	}{e, d, newestFirst, retryError, curl})
}

// WhyWaiting says what keeps a pending delivery from being sent, as far as its endpoint's state tells.
func (v *pageRequest) WhyWaiting(d api.Delivery) string {
	if d.Status != domain.Pending.String() {
		return ""
	}
	switch w, err := v.services.Endpoints.GetSettings(v.scope, d.WebhookID.String()); {
	case err != nil:
		return "Waiting, since the endpoint has been deleted."
	case w.Status != domain.Active:
		return "Waiting, since the endpoint is " + string(w.Status) + "."
	case v.services.Holds.IsHeld(d.EventType):
		return "Waiting, since the operator has put sending on hold."
	case d.NextRetryAt != nil && d.NextRetryAt.After(time.Now()):
		return "Waiting for its next retry."
	case w.FailingSince != nil:
		return "The receiver is failing, so deliveries are tried a few at a time."
	case w.Ordered:
		return "This endpoint delivers in order, so earlier deliveries go first."
	case w.RateLimit != nil:
		return "Waiting for its turn under the endpoint’s rate limit."
	}
	return ""
}

func retryDelivery(v *pageRequest) error {
	queued, err := v.services.Deliveries.Retry(v.ctx, v.scope, v.r.PathValue("id"), v.r.PathValue("delivery"))
	done := flash{Text: "Queued for another attempt."}
	if queued.RedeliveryOf != "" {
		done.Text = "Queued as redelivery " + queued.ID + "."
	}
	return v.redirectWithResult(err, v.getReturnURL(v.endpointPath()), done)
}
