package svixapi

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hooklog/hooklog/schemas/svix"
)

const (
	defaultPageSize = 50
	maxPageSize     = 250
	// maxPageBytes ends a page of large payloads early.
	maxPageBytes = 4 << 20
)

// page collects the items of a list in the order of a scan.
type page[T any] struct {
	// cursor is the iterator of the item at which the scan starts, exclusively, or "".
	cursor string
	// ascending is the direction of the scan. It is opposite to the list's if reversed is set.
	ascending, reversed bool
	limit, size         int

	items     []T
	iterators []string
	hasMore   bool
}

// newPage parses limit, iterator and order. An iterator that starts with "-" asks for the previous page.
func newPage[T any](r *request, defaultOrder string) *page[T] {
	p := &page[T]{items: []T{}, limit: r.getParameter("limit", "an integer", defaultPageSize, strconv.Atoi)}
	if p.limit < 0 || p.limit > maxPageSize {
		r.rejectParameter("limit", "from 0 to "+strconv.Itoa(maxPageSize))
	}
	order := cmp.Or(r.query.Get("order"), defaultOrder)
	if order != "ascending" && order != "descending" {
		r.rejectParameter("order", "ascending or descending")
	}
	p.cursor, p.reversed = strings.CutPrefix(r.query.Get("iterator"), "-")
	p.ascending = (order == "ascending") != p.reversed
	return p
}

// getNumericCursor parses a cursor that is prefix and an id. It returns 0 for none.
func (p *page[T]) getNumericCursor(r *request, prefix string) int64 {
	id, ok := parseID(p.cursor, prefix)
	if !ok && p.cursor != "" {
		r.rejectParameter("iterator", "an iterator of this list")
	}
	return id
}

// add returns false, and drops the item, once the page is full.
func (p *page[T]) add(item T, iterator string, payloadBytes int) bool {
	if p.hasMore = len(p.items) >= p.limit || p.size >= maxPageBytes; !p.hasMore {
		p.items, p.iterators, p.size = append(p.items, item), append(p.iterators, iterator), p.size+payloadBytes
	}
	return !p.hasMore
}

func (p *page[T]) toList() svix.List[T] {
	if p.reversed {
		slices.Reverse(p.items)
		slices.Reverse(p.iterators)
	}
	list := svix.List[T]{Data: p.items, Done: !p.hasMore}
	if n := len(p.items); n > 0 {
		list.Iterator, list.PrevIterator = &p.iterators[n-1], new("-"+p.iterators[0])
	}
	return list
}

func parseID(text, prefix string) (id int64, ok bool) {
	digits, hasPrefix := strings.CutPrefix(text, prefix)
	id, err := strconv.ParseInt(digits, 10, 54) // ids are below 2^53
	if !hasPrefix || err != nil || id <= 0 {
		return 0, false
	}
	return id, true
}
