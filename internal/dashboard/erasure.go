package dashboard

import (
	"cmp"
	"net/http"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

type erasurePage struct {
	*pageRequest
	// Result is a dry run's, for the range that ends at Until.
	Result *api.FilteredErasure
	Until  string
}

func (p erasurePage) render(v *pageRequest) error {
	if err := v.scope.Authorize(domain.Manage); err != nil {
		return err
	}
	p.pageRequest = v
	return v.render("erasure", "Erase events", p)
}

func showErasure(v *pageRequest) error {
	clear(v.Form.Values) // a link must not fill in what to erase
	return erasurePage{}.render(v)
}

// eraseMatching only counts, until the count has been confirmed.
func eraseMatching(v *pageRequest) error {
	f := v.Form
	page := erasurePage{Until: cmp.Or(f.getTime("until"), time.Now().UTC().Format(time.RFC3339Nano))}
	result, err := v.services.Events.EraseMatching(v.ctx, v.scope, api.NewErasure{
		Filter: f.text("filter"), WorkspaceID: api.Text(f.text("workspace_id")), Since: f.getTime("since"), Until: page.Until, DryRun: !f.Has("confirmed"),
	})
	// The scan may have outlasted the server's write timeout.
	_ = http.NewResponseController(v.w).SetWriteDeadline(time.Now().Add(time.Minute))
	switch {
	case err != nil:
		return v.renderFormError(err, page.render)
	case result.DryRun:
		page.Result = &result
		return page.render(v)
	}
	return v.redirectWithFlash(v.Base+"/erasure", flash{Text: "Erased " + plural(result.Events, "event", "events") + "."})
}
