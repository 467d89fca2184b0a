package client

import (
	"context"
	"io"
	"iter"
	"net/http"

	"github.com/hooklog/hooklog/schemas/api"
)

// Me says who the token stands for.
func (c *Client) Me(ctx context.Context) (api.Caller, error) {
	return get[api.Caller](ctx, c.at.join("me"), nil)
}

// Status returns the state of the whole service.
func (c *Client) Status(ctx context.Context) (api.Status, error) {
	return get[api.Status](ctx, c.at.join("status"), nil)
}

// CreateOperatorKey makes a key that spans workspaces. Only this answer has its token.
func (c *Client) CreateOperatorKey(ctx context.Context, in api.NewOperatorKey) (api.Key, error) {
	return postOnce[api.Key](ctx, c.at.join("operator-keys"), in)
}

// OperatorKeys lists them.
func (c *Client) OperatorKeys(ctx context.Context) ([]api.Key, error) {
	list, err := get[api.OperatorKeyList](ctx, c.at.join("operator-keys"), nil)
	return list.Keys, err
}

// RevokeOperatorKey ends one.
func (c *Client) RevokeOperatorKey(ctx context.Context, id int64) error {
	return remove(ctx, c.at.join("operator-keys", decimal(id)))
}

// EventTypes returns the catalogue.
func (c *Client) EventTypes(ctx context.Context) ([]api.EventType, error) {
	list, err := get[api.EventTypeList](ctx, c.at.join("event-types"), nil)
	return list.EventTypes, err
}

// EventType returns one entry of it.
func (c *Client) EventType(ctx context.Context, name string) (api.EventType, error) {
	return get[api.EventType](ctx, c.at.join("event-types", name), nil)
}

// PutEventType adds a type or replaces it whole.
func (c *Client) PutEventType(ctx context.Context, t api.EventType) (api.EventType, error) {
	return write[api.EventType](ctx, http.MethodPut, c.at.join("event-types", t.Name), t.EventTypeChange)
}

// DeleteEventType removes a custom type.
func (c *Client) DeleteEventType(ctx context.Context, name string) error {
	return remove(ctx, c.at.join("event-types", name))
}

// ScrubRules returns the operator's additions to the built-in rules.
func (c *Client) ScrubRules(ctx context.Context) ([]api.ScrubRule, error) {
	list, err := get[api.ScrubRules](ctx, c.at.join("scrub-rules"), nil)
	return list.Rules, err
}

// PutScrubRules replaces them all.
func (c *Client) PutScrubRules(ctx context.Context, rules []api.ScrubRule) ([]api.ScrubRule, error) {
	body := api.ScrubRules{Rules: append([]api.ScrubRule{}, rules...)} // none is [], not null
	list, err := write[api.ScrubRules](ctx, http.MethodPut, c.at.join("scrub-rules"), body)
	return list.Rules, err
}

// Held says what is being kept from being sent.
func (c *Client) Held(ctx context.Context) (api.Hold, error) {
	return get[api.Hold](ctx, c.at.join("hold"), nil)
}

// Hold keeps these types or patterns, or with none everything, from being sent.
// It replaces any earlier hold.
func (c *Client) Hold(ctx context.Context, types ...string) (api.Hold, error) {
	return write[api.Hold](ctx, http.MethodPut, c.at.join("hold"), api.NewHold{Types: types})
}

// Release ends the hold.
func (c *Client) Release(ctx context.Context) (api.Hold, error) {
	return write[api.Hold](ctx, http.MethodDelete, c.at.join("hold"), nil)
}

// Cancel retracts events and ends their waiting deliveries. It is bounded only by ctx.
func (c *Client) Cancel(ctx context.Context, in api.NewCancellation) (api.Cancellation, error) {
	return doJSON[api.Cancellation](ctx, request{resource: c.at.join("cancellations"), method: http.MethodPost, once: !in.DryRun, patient: true}, in)
}

// Rejected yields the Kafka records that could not be used, newest first.
func (c *Client) Rejected(ctx context.Context) iter.Seq2[api.Rejected, error] {
	return paged("", func(cursor string) ([]api.Rejected, *string, error) {
		list, err := get[api.RejectedList](ctx, c.at.join("rejected"), api.Page{Cursor: cursor})
		return list.Rejected, list.NextCursor, err
	})
}

// Redrive tries one of them again.
func (c *Client) Redrive(ctx context.Context, id int64) (api.Published, error) {
	return postOnce[api.Published](ctx, c.at.join("rejected", decimal(id), "redrive"), nil)
}

// RedriveAll tries all of them again.
func (c *Client) RedriveAll(ctx context.Context) (api.Redriven, error) {
	return postOnce[api.Redriven](ctx, c.at.join("rejected", "redrive"), nil)
}

// Backup starts the download of a backup of the server's embedded log, for
// "hooklog restore". It needs the admin token, tries once, and is bounded only
// by ctx. The caller closes it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	resp, err := request{resource: c.at.join("backup"), method: http.MethodGet, patient: true}.send(ctx)
	if err != nil {
		return nil, err
	}
	if resp.StatusCode != http.StatusOK {
		defer resp.Body.Close()
		return nil, readProblem(resp)
	}
	return resp.Body, nil
}
