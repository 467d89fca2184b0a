package client

import (
	"context"
	"iter"
	"net/http"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/schemas/api"
)

// Webhook makes the calls on one endpoint.
type Webhook struct{ at resource }

// Webhook names an endpoint. It makes no request.
func (s Scope) Webhook(id domain.EndpointID) Webhook {
	return Webhook{s.at.join("webhooks", id.String())}
}

// CreateWebhook adds an endpoint. Only this answer has its secret. One made on
// the Client itself gets the events of every workspace.
func (s Scope) CreateWebhook(ctx context.Context, in api.NewWebhook) (api.Webhook, error) {
	return postOnce[api.Webhook](ctx, s.at.join("webhooks"), in)
}

// Webhooks lists the endpoints, oldest first.
func (s Scope) Webhooks(ctx context.Context) ([]api.Webhook, error) { return s.webhooks(ctx, false) }

// DeletedWebhooks lists those that can still be restored.
func (s Scope) DeletedWebhooks(ctx context.Context) ([]api.Webhook, error) {
	return s.webhooks(ctx, true)
}

func (s Scope) webhooks(ctx context.Context, deleted bool) ([]api.Webhook, error) {
	type query struct {
		Deleted bool `query:"deleted"`
	}
	list, err := get[api.WebhookList](ctx, s.at.join("webhooks"), query{deleted})
	return list.Webhooks, err
}

// IfMatch returns a Webhook whose changes fail with status 412 unless the endpoint still has this ETag.
func (h Webhook) IfMatch(etag string) Webhook {
	h.at.ifMatch = etag
	return h
}

// Get returns the endpoint, with its secrets masked.
func (h Webhook) Get(ctx context.Context) (api.Webhook, error) {
	return get[api.Webhook](ctx, h.at, nil)
}

// Update changes the fields that are given.
func (h Webhook) Update(ctx context.Context, change api.WebhookChange) (api.Webhook, error) {
	return write[api.Webhook](ctx, http.MethodPatch, h.at, change)
}

// Delete stops sending. Restore undoes it for 24 hours.
func (h Webhook) Delete(ctx context.Context) error { return remove(ctx, h.at) }

// Pause makes deliveries wait until Resume.
func (h Webhook) Pause(ctx context.Context) (api.Webhook, error) { return h.act(ctx, "pause") }

// Resume makes a paused or disabled endpoint active.
func (h Webhook) Resume(ctx context.Context) (api.Webhook, error) { return h.act(ctx, "resume") }

// Restore undoes Delete.
func (h Webhook) Restore(ctx context.Context) (api.Webhook, error) { return h.act(ctx, "restore") }

func (h Webhook) act(ctx context.Context, action string) (api.Webhook, error) {
	return write[api.Webhook](ctx, http.MethodPost, h.at.join(action), nil)
}

// Test sends webhook.test once. A receiver's failure is in the result, not the error.
func (h Webhook) Test(ctx context.Context) (api.TestResult, error) {
	return postOnce[api.TestResult](ctx, h.at.join("test"), nil)
}

// TestType is Test with the catalogue's example of an event type, marked as a test.
func (h Webhook) TestType(ctx context.Context, eventType string) (api.TestResult, error) {
	return postOnce[api.TestResult](ctx, h.at.join("test"), api.NewTest{Type: eventType})
}

// RotateSecret gives the endpoint a new secret.
func (h Webhook) RotateSecret(ctx context.Context, in api.Rotation) (api.RotatedSecret, error) {
	return postOnce[api.RotatedSecret](ctx, h.at.join("rotate-secret"), in)
}

// Verify judges a request that a receiver got.
func (h Webhook) Verify(ctx context.Context, in api.Verification) (signing.Verdict, error) {
	return write[signing.Verdict](ctx, http.MethodPost, h.at.join("verify"), in)
}

// VerificationKit describes how to verify the endpoint's deliveries.
func (h Webhook) VerificationKit(ctx context.Context) (signing.Kit, error) {
	return get[signing.Kit](ctx, h.at.join("verification-kit"), nil)
}

// Deliveries yields every match, newest first. The query's Limit is the size of a page.
func (h Webhook) Deliveries(ctx context.Context, query api.DeliveryQuery) iter.Seq2[api.Delivery, error] {
	return paged(query.Cursor, func(cursor string) ([]api.Delivery, *string, error) {
		query := query
		if cursor != query.Cursor {
			query.Cursor, query.Offset = cursor, 0
		}
		list, err := get[api.DeliveryList](ctx, h.at.join("deliveries"), query)
		return list.Deliveries, list.NextCursor, err
	})
}

// Delivery returns a delivery with its attempts. id is as the receiver saw it.
func (h Webhook) Delivery(ctx context.Context, id string) (api.DeliveryDetail, error) {
	return get[api.DeliveryDetail](ctx, h.at.join("deliveries", id), nil)
}

// Retry queues an ended delivery again.
func (h Webhook) Retry(ctx context.Context, id string) (api.Delivery, error) {
	return postOnce[api.Delivery](ctx, h.at.join("deliveries", id, "retry"), nil)
}

// Redeliveries yields what was retried on request, newest first.
func (h Webhook) Redeliveries(ctx context.Context) iter.Seq2[api.Redelivery, error] {
	return paged("", func(cursor string) ([]api.Redelivery, *string, error) {
		list, err := get[api.RedeliveryList](ctx, h.at.join("redeliveries"), api.Page{Cursor: cursor})
		return list.Redeliveries, list.NextCursor, err
	})
}

// DeadLetters yields the exhausted deliveries, newest first.
func (h Webhook) DeadLetters(ctx context.Context) iter.Seq2[api.Delivery, error] {
	return paged("", func(cursor string) ([]api.Delivery, *string, error) {
		list, err := get[api.DeadLetterList](ctx, h.at.join("dead-letters"), api.Page{Cursor: cursor})
		return list.DeadLetters, list.NextCursor, err
	})
}
