package dashboard

import (
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// replayPage is about one endpoint, or without Endpoint about all of the scope's.
type replayPage struct {
	*pageRequest
	Endpoint *endpoint
	Jobs     []api.Replay
	// Count is a dry run's result, which the page offers to carry out.
	Count *api.Replay
}

func listReplays(v *pageRequest) error {
	if !v.isPost() && !v.Form.Has("since") {
		v.Form.Set("since", time.Now().UTC().Add(-24*time.Hour).Format(inputTime))
	}
	return showReplays(v, nil)
}

func showReplays(v *pageRequest, count *api.Replay) error {
	list, err := v.services.Replays.List(v.scope, v.r.PathValue("id"))
	if err != nil {
		return err
	}
	page := replayPage{pageRequest: v, Jobs: list.Replays, Count: count}
	if v.r.PathValue("id") != "" {
		e, err := v.loadEndpoint()
		if err != nil {
			return err
		}
		page.Endpoint = &e
	}
	return v.render("replays", "Replays", page)
}

func startReplay(v *pageRequest) error {
	f := v.Form
	types, err := parseTypes(v)
	if err != nil {
		return v.renderFormError(err, listReplays)
	}
	job, err := v.services.Replays.Start(v.ctx, v.scope, v.r.PathValue("id"), api.NewReplay{
		Since: f.getTime("since"), Until: f.getTime("until"), Types: types, Only: domain.ReplayMode(f.Get("only")), DryRun: !f.Has("confirmed"),
	})
	switch {
	case err != nil:
		return v.renderFormError(err, listReplays)
	case job.DryRun:
		return showReplays(v, &job)
	}
	return v.redirectWithFlash(v.getPageURL(nil), flash{Text: "Replay started."})
}

func cancelReplay(v *pageRequest) error {
	job, err := v.services.Replays.Cancel(v.ctx, v.scope, "", v.r.PathValue("replay"))
	done := flash{Text: "Replay cancelled. What it had queued is still sent."}
	if job.Status == domain.ReplayCompleted {
		done.Text = "The replay had already finished."
	}
	return v.redirectWithResult(err, v.getReturnURL(v.Base+"/replays"), done)
}
