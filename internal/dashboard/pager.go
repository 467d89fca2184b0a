package dashboard

import (
	"cmp"
	"strconv"

	"github.com/hooklog/hooklog/schemas/api"
)

const (
	pageSize = 25
	// maxPreviousPages bounds the cursors that a URL carries for the Previous link.
	maxPreviousPages = 50
)

// pager holds the URLs of a list's other pages; any may be empty.
type pager struct{ First, Previous, Next string }

// getPage returns the part of a list that the query asks for.
func (f *form) getPage() api.Page {
	limit, _ := strconv.Atoi(f.Get("limit"))
	return api.Page{Limit: cmp.Or(max(limit, 0), pageSize), Cursor: f.Get("cursor")}
}

// newPager links the pages around the one that starts at cursor. Cursors lead
// only forward, so those of the earlier pages travel in the parameter previous.
func newPager(v *pageRequest, cursor string, next *string) (p pager) {
	query := v.r.URL.Query()
	previous := query["previous"]
	getURL := func(cursor string, previous []string) string {
		query.Del("cursor")
		if query["previous"] = previous; cursor != "" {
			query.Set("cursor", cursor)
		}
		return v.getPageURL(query)
	}
	if query.Get("cursor") != "" {
		p.First = getURL("", nil)
	}
	if last := len(previous) - 1; last >= 0 {
		p.Previous = getURL(previous[last], previous[:last])
	}
	if next != nil {
		p.Next = getURL(*next, append(previous[max(len(previous)-maxPreviousPages+1, 0):], cursor))
	}
	return p
}
