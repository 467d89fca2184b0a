package dashboard

import (
	"cmp"
	"net/url"
	"path"
	"strings"

	"github.com/hooklog/hooklog/domain"
)

// returnParameter holds the URL of the list that a page or an action was reached from.
const returnParameter = "return_to"

// parseLocalURL returns the path and query of rawURL if its path is prefix or below it, and else "".
func parseLocalURL(rawURL, prefix string) string {
	u, err := url.Parse(rawURL)
	if err != nil || !strings.HasPrefix(path.Clean(u.Path)+"/", prefix+"/") {
		return ""
	}
	return (&url.URL{Path: path.Clean(u.Path), RawQuery: u.RawQuery}).String()
}

// EndpointsURL returns the URL of a workspace's endpoints, or of the operator's.
func (v *pageRequest) EndpointsURL(workspace domain.WorkspaceID) string {
	if workspace == domain.Operator {
		return v.Root + operatorRoot + "/endpoints"
	}
	return v.Root + workspaceRoot + workspace.String() + "/endpoints"
}

// EventURL keeps the id in the query, since it may be any text, "../" included.
func (v *pageRequest) EventURL(id string) string {
	return v.Base + "/events/detail?id=" + url.QueryEscape(id)
}

// getPageURL returns the URL of the requested page, with query in place of its own.
func (v *pageRequest) getPageURL(query url.Values) string {
	return (&url.URL{Path: v.Root + v.r.URL.Path, RawQuery: query.Encode()}).String()
}

// PageURL returns the URL of the requested page.
func (v *pageRequest) PageURL() string { return v.getPageURL(v.r.URL.Query()) }

// BackURL returns the list that the page was reached from, with its filters and cursor.
func (v *pageRequest) BackURL(fallback string) string {
	return cmp.Or(parseLocalURL(v.r.URL.Query().Get(returnParameter), v.Base), fallback)
}

// getReturnURL returns the page that a button was pressed on, if that is one of this scope's.
func (v *pageRequest) getReturnURL(fallback string) string {
	return v.BackURL(cmp.Or(parseLocalURL(v.r.Referer(), v.Base), fallback))
}

// withReturnURL adds returnURL to target, for BackURL to find.
func withReturnURL(target, returnURL string) string {
	separator := "?"
	if strings.Contains(target, "?") {
		separator = "&"
	}
	return target + separator + returnParameter + "=" + url.QueryEscape(returnURL)
}

// GetWorkspaceLink names a workspace on an operator's page. The link has no URL if the workspace does not exist.
func (v *pageRequest) GetWorkspaceLink(id domain.WorkspaceID) link {
	if id == domain.Operator {
		return link{Label: "System"}
	}
	if name, exists := v.services.Workspaces.FindName(v.scope, id); exists {
		return link{URL: v.EndpointsURL(id), Label: name}
	}
	return link{Label: id.String() + " (deleted)"}
}
