package client

import (
	"context"
	"iter"
	"strconv"
	"time"

	"github.com/hooklog/hooklog/schemas/api"
)

// longPoll is short enough for the idle timeouts of common proxies.
const longPoll = 25 * time.Second

// Feed reads the firehose, oldest first. It is for one goroutine.
type Feed struct {
	at resource
	// query.After is the cursor from which page was read.
	query api.FeedQuery
	// page has the events not yet yielded.
	page api.Feed
}

// Feed returns a reader that starts at query.After: a stored Cursor, api.Now,
// or by default the oldest event kept. It sets query.Wait itself.
func (s Scope) Feed(query api.FeedQuery) *Feed { return &Feed{at: s.at.join("events"), query: query} }

// Cursor is where to resume once the event last yielded has been dealt with. It
// moves a page at a time, so resuming may repeat events but never skips one.
func (f *Feed) Cursor() string { return f.query.After }

// Read yields events until there are no more for now. An error ends it, and
// reading again goes on from the same place.
func (f *Feed) Read(ctx context.Context) iter.Seq2[api.Event, error] { return f.events(ctx, false) }

// Follow is like Read, but waits for new events until ctx ends.
func (f *Feed) Follow(ctx context.Context) iter.Seq2[api.Event, error] { return f.events(ctx, true) }

func (f *Feed) events(ctx context.Context, follow bool) iter.Seq2[api.Event, error] {
	return func(yield func(api.Event, error) bool) {
		for fetched := false; ; fetched = true {
			for len(f.page.Events) > 0 {
				if !yield(f.pop(), nil) {
					return
				}
			}
			if fetched && !follow && !f.page.HasMore {
				return
			}
			if err := f.fetch(ctx, follow); err != nil {
				yield(api.Event{}, err)
				return
			}
		}
	}
}

// NextPage returns the next events, which may be none, and moves Cursor past
// them. With wait it waits a while for a first one.
func (f *Feed) NextPage(ctx context.Context, wait bool) (api.Feed, error) {
	if len(f.page.Events) == 0 {
		if err := f.fetch(ctx, wait); err != nil {
			return api.Feed{}, err
		}
	}
	page := f.page
	f.page.Events, f.query.After = nil, page.NextCursor
	return page, nil
}

// Pin turns a start of api.Now into a cursor, so that every event published
// after it returns will be read. Reading does so by itself, but later.
func (f *Feed) Pin(ctx context.Context) error {
	if f.query.After != api.Now {
		return nil
	}
	return f.fetch(ctx, false)
}

func (f *Feed) pop() api.Event {
	event := f.page.Events[0]
	if f.page.Events = f.page.Events[1:]; len(f.page.Events) == 0 {
		f.query.After = f.page.NextCursor
	}
	return event
}

func (f *Feed) fetch(ctx context.Context, wait bool) error {
	// A long poll from "now" that had to be retried would skip what came between.
	if f.query.Wait = ""; wait && f.query.After != api.Now {
		f.query.Wait = strconv.Itoa(max(int(min(longPoll, f.at.client.config.Timeout/2).Seconds()), 1))
	}
	page, err := get[api.Feed](ctx, f.at, f.query)
	if err != nil {
		return err
	}
	if f.query.After == api.Now {
		page.Events = nil // they came before the answer, and no cursor leads back to them
	}
	if f.page = page; len(page.Events) == 0 {
		f.query.After = page.NextCursor
	}
	return nil
}
