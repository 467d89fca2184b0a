package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
	"uuid"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/schemas/api"
)

// Publish returns once the event is durable. Outside a workspace's Scope the
// event must name its workspace. The id, generated if the event has none, comes
// back even with an error: sending again under it can never make a second event.
func (s Scope) Publish(ctx context.Context, event api.NewEvent) (id string, err error) {
	events := []api.NewEvent{event}
	_, err = s.PublishBatch(ctx, events)
	if refused, ok := errors.AsType[*RefusedError](err); ok {
		err = refused.Problem
	}
	return events[0].ID, err
}

// PublishBatch publishes events in order and returns how many, from the first,
// are durable. It writes generated ids into the slice, so that calling it again
// is safe. Up to 1,000 events and 8 MiB go in one request, where one bad event
// (a *RefusedError) refuses all; more go in several.
func (s Scope) PublishBatch(ctx context.Context, events []api.NewEvent) (published int, err error) {
	items := make([]item, len(events))
	for i, event := range events {
		var problem *api.Problem
		if items[i], problem = newItem(event); problem != nil {
			return 0, &RefusedError{i, problem}
		}
		events[i].ID = items[i].event.ID
	}
	for published < len(items) {
		b := batch{}
		for _, it := range items[published:] {
			if !b.fits(it, domain.MaxBatchEvents, domain.MaxRequestBytes) {
				break
			}
			b.add(it)
		}
		if err := s.post(ctx, b.items); err != nil {
			if refused, ok := errors.AsType[*RefusedError](err); ok {
				refused.Index += published
			}
			return published, err
		}
		published += len(b.items)
	}
	return published, nil
}

// PublishEach publishes up to 1,000 events and 8 MiB in one request, and returns a
// result for each: an event that is invalid, or whose workspace is overloaded,
// has an Error and rejects no other. Like PublishBatch it writes generated ids into the slice.
func (s Scope) PublishEach(ctx context.Context, events []api.NewEvent) ([]api.Published, error) {
	results := make([]api.Published, len(events))
	var items []item
	var indexes []int // of each item's result
	for i, event := range events {
		it, problem := newItem(event)
		if problem != nil {
			results[i] = api.Published{ID: event.ID, Error: problem}
			continue
		}
		events[i].ID, items, indexes = it.event.ID, append(items, it), append(indexes, i)
	}
	if len(items) == 0 {
		return results, nil
	}
	published, err := s.postBatch(ctx, items, url.Values{"partial": {"true"}})
	if err != nil {
		return nil, err
	}
	for i, result := range published {
		results[indexes[i]] = result
	}
	return results, nil
}

// RefusedError blames one event of several.
type RefusedError struct {
	// Index counts from 0, among those given to the call or to the Batcher.
	Index   int
	Problem *api.Problem
}

func (e *RefusedError) Error() string {
	return fmt.Sprintf("events[%d]: %s", e.Index, e.Problem.Detail)
}
func (e *RefusedError) Unwrap() error { return e.Problem }

// item is an event ready to send. Its Data points into its JSON, so it shares
// no memory with the caller.
type item struct {
	event api.NewEvent
	json  []byte
}

// newItem splices the data in by hand, since encoding/json would compact and escape it.
func newItem(e api.NewEvent) (item, *api.Problem) {
	data := bytes.TrimSpace(e.Data)
	switch {
	case len(data) > domain.MaxEventBytes:
		return item{}, dataProblem(http.StatusRequestEntityTooLarge, "is larger than 256 KiB; publish ids or a link in place of large content")
	case !json.Valid(data) || data[0] != '{':
		return item{}, dataProblem(http.StatusUnprocessableEntity, "must be one JSON object, {} if there is nothing to say")
	}
	if e.ID == "" {
		e.ID = uuid.NewV7().String()
	}
	if e.Timestamp.IsZero() {
		e.Timestamp = time.Now().Truncate(time.Second) // so that waiting and retries do not move it
	}
	b := make([]byte, 0, len(data)+len(e.Type)+len(e.ID)+len(e.WorkspaceID)+90)
	b = appendString(append(b, `{"type":`...), e.Type)
	b = appendString(append(b, `,"id":`...), e.ID)
	if e.WorkspaceID != "" {
		b = appendString(append(b, `,"workspace_id":`...), string(e.WorkspaceID))
	}
	if len(e.Channels) > 0 {
		channels, _ := json.Marshal(e.Channels) // strings always encode
		b = append(append(b, `,"channels":`...), channels...)
	}
	if e.Watermill != nil {
		message, _ := json.Marshal(e.Watermill)
		b = append(append(b, `,"watermill":`...), message...)
	}
	b = e.Timestamp.UTC().AppendFormat(append(b, `,"timestamp":"`...), time.RFC3339Nano)
	b = append(append(append(b, `","data":`...), data...), '}')
	e.Data = b[len(b)-1-len(data) : len(b)-1 : len(b)-1]
	return item{e, b}, nil
}

func dataProblem(status int, detail string) *api.Problem {
	return &api.Problem{Status: status, Title: http.StatusText(status), Field: "data", Detail: "data: " + detail}
}

func appendString(b []byte, s string) []byte {
	if strings.ContainsFunc(s, func(r rune) bool { return r < ' ' || r > '~' || r == '"' || r == '\\' }) {
		quoted, _ := json.Marshal(s) // a string always encodes
		return append(b, quoted...)
	}
	return append(append(append(b, '"'), s...), '"')
}

// batch is the items of one request.
type batch struct {
	items []item
	// size counts each item and the comma or bracket before it.
	size int
}

// fits is true of any item in an empty batch.
func (b *batch) fits(it item, maxEvents, maxBytes int) bool {
	return len(b.items) == 0 || len(b.items) < maxEvents && b.size+len(it.json)+2 <= maxBytes
}

func (b *batch) add(it item) { b.items, b.size = append(b.items, it), b.size+len(it.json)+1 }

// post sends one request, in which one bad item rejects all.
func (s Scope) post(ctx context.Context, items []item) error {
	_, err := s.postBatch(ctx, items, nil)
	return blame(err, len(items))
}

func (s Scope) postBatch(ctx context.Context, items []item, query url.Values) ([]api.Published, error) {
	body := make([]byte, 0, min(len(items)*(len(items[0].json)+16), domain.MaxRequestBytes))
	for i := range items {
		body = append(append(body, ','), items[i].json...)
	}
	body[0] = '['
	to := s.at.join("events")
	if s != s.at.client.Scope {
		to = to.join("batch")
	}
	response, err := do[api.PublishedBatch](ctx, request{resource: to, method: http.MethodPost, query: query, body: append(body, ']')})
	if err == nil && len(response.Results) != len(items) {
		return nil, fmt.Errorf("%s confirmed %d of %d events; check that it is Hooklog's address", s.at.client.config.URL, len(response.Results), len(items))
	}
	return response.Results, err
}

var (
	itemField = regexp.MustCompile(`^events\[(\d+)\](?:\.|: |$)`)
	itemPlace = regexp.MustCompile(` \(item \d+(, line \d+)?\)$`)
)

// blame turns a refusal of one of n items into a *RefusedError, without the
// item's place in a request that the caller never saw.
func blame(err error, n int) error {
	problem, ok := errors.AsType[*api.Problem](err)
	if !ok {
		return err
	}
	match := itemField.FindStringSubmatch(problem.Field)
	if match == nil {
		return err
	}
	index, atoiErr := strconv.Atoi(match[1])
	if atoiErr != nil || index >= n {
		return err
	}
	problem.Field = itemField.ReplaceAllString(problem.Field, "")
	problem.Detail = itemPlace.ReplaceAllString(itemField.ReplaceAllString(problem.Detail, ""), "")
	return &RefusedError{index, problem}
}
