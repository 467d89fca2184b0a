package dashboard

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

const failingShown = 10

func showOverview(v *pageRequest) error {
	since := time.Now().Add(-time.Hour).Truncate(time.Hour)
	failing, err := v.services.Stats.ListFailing(v.ctx, v.scope, since, failingShown)
	hold, holdErr := v.services.Holds.Get(v.scope)
	if err := cmp.Or(err, holdErr); err != nil {
		return err
	}
	stalls, _ := v.services.System.ListStalls(v.ctx, v.scope) // the rest of the page needs no log
	return v.render("overview", "Overview", struct {
		*pageRequest
		Charts  []lineChart
		Since   time.Time
		Failing []service.FailingEndpoint
		Hold    api.Hold
		Stalls  []api.Stall
	}{v, systemCharts(v.d.history.recent()), since, failing, hold, stalls})
}

func showCluster(v *pageRequest) error {
	status, err := v.services.System.GetStatus(v.ctx, v.scope)
	if err != nil {
		return err
	}
	return v.render("cluster", "Nodes and partitions", status)
}

func listRejected(v *pageRequest) error {
	list, err := v.services.Rejected.List(v.ctx, v.scope, v.Form.getPage())
	if err != nil {
		return err
	}
	return v.render("rejected", "Rejected records", struct {
		*pageRequest
		Records []api.Rejected
		Pager   pager
	}{v, list.Rejected, newPager(v, v.Form.Get("cursor"), list.NextCursor)})
}

func redriveOne(v *pageRequest) error {
	published, err := v.services.Rejected.Redrive(v.ctx, v.scope, v.r.PathValue("record"))
	return v.redirectWithResult(err, v.getReturnURL(v.Base+"/rejected"), flash{Text: "Accepted as event " + published.ID + "."})
}

func redriveAll(v *pageRequest) error {
	done, err := v.services.Rejected.RedriveAll(v.ctx, v.scope)
	return v.redirectWithResult(err, v.Base+"/rejected", flash{Text: fmt.Sprintf("%d accepted, %d still rejected.", done.Accepted, done.StillRejected), Bad: done.StillRejected > 0})
}

// sendingPage has two forms with a field named types, so each has its own values.
type sendingPage struct {
	*pageRequest
	Hold                 api.Hold
	HoldForm, CancelForm *form
	// Count is a dry run's result, for the range that ends at Until.
	Count *api.Cancellation
	Until string
}

func (p sendingPage) render(v *pageRequest) (err error) {
	if p.Hold, err = v.services.Holds.Get(v.scope); err != nil {
		return err
	}
	lastHour := &form{Values: map[string][]string{"since": {time.Now().UTC().Add(-time.Hour).Format(inputTime)}}}
	p.pageRequest, p.HoldForm, p.CancelForm = v, cmp.Or(p.HoldForm, &form{}), cmp.Or(p.CancelForm, lastHour)
	return v.render("sending", "Hold and cancel", p)
}

func showSending(v *pageRequest) error { return sendingPage{}.render(v) }

func holdSending(v *pageRequest) error {
	types, err := parseTypes(v)
	if err == nil && len(types) == 0 {
		err = domain.InvalidField("types", "name the types to hold, or * for everything")
	}
	if err = cmp.Or(v.authorize(domain.Manage), err); err == nil {
		_, err = v.services.Holds.Put(v.ctx, v.scope, api.NewHold{Types: types})
	}
	if err != nil {
		return v.renderFormError(err, sendingPage{HoldForm: v.Form}.render)
	}
	return v.redirectWithFlash(v.Base+"/sending", flash{Text: "Sending is on hold."})
}

func releaseSending(v *pageRequest) error {
	_, err := v.services.Holds.Release(v.ctx, v.scope)
	return v.redirectWithResult(err, v.Base+"/sending", flash{Text: "Sending has been released."})
}

// cancelDeliveries only counts, until the count has been confirmed.
func cancelDeliveries(v *pageRequest) error {
	f := v.Form
	page := sendingPage{CancelForm: f, Until: cmp.Or(f.getTime("until"), time.Now().UTC().Format(time.RFC3339Nano))}
	types, err := parseTypes(v)
	if err != nil {
		return v.renderFormError(err, page.render)
	}
	done, err := v.services.Events.Cancel(v.ctx, v.scope, api.NewCancellation{
		Types: types, Since: f.getTime("since"), Until: page.Until, WorkspaceID: api.Text(f.text("workspace_id")), DryRun: !f.Has("confirmed"),
	})
	switch {
	case err != nil:
		return v.renderFormError(err, page.render)
	case done.DryRun:
		page.Count = &done
		return page.render(v)
	}
	return v.redirectWithFlash(v.Base+"/sending", flash{Text: fmt.Sprintf("Cancelled %s and retracted %s.",
		plural(done.Deliveries, "delivery", "deliveries"), plural(done.Events, "event", "events"))})
}
