package httpapi

import (
	"cmp"
	"net/http"

	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

type webhookQuery struct {
	Deleted bool `query:"deleted" doc:"List the deleted endpoints that can still be restored instead."`
}

func registerWebhookRoutes(s *service.Services, g group) {
	const tag = "Webhooks"
	handleBody(g, route{pattern: "POST /webhooks", id: "create%Webhook", tag: tag, summary: "Create an endpoint", status: http.StatusCreated}, bindInput(s.Endpoints.Create))
	handleQuery(g, route{pattern: "GET /webhooks", id: "list%Webhooks", tag: tag, summary: "List endpoints"},
		func(c *request, q webhookQuery) (api.WebhookList, error) {
			return s.Endpoints.List(c.ctx, c.scope, q.Deleted)
		})

	g = g.newSubgroup("/webhooks/{id}", "Webhook")
	handlePath(g, route{pattern: "GET ", id: "get", tag: tag, summary: "Get an endpoint"},
		func(c *request) (api.Webhook, error) { return s.Endpoints.Get(c.ctx, c.scope, c.getID()) })
	handleBody(g, route{pattern: "PATCH ", id: "update", tag: tag, summary: "Change an endpoint"}, bindIDAndInput(s.Endpoints.Update))
	handleDelete(g, route{pattern: "DELETE ", id: "delete", tag: tag, summary: "Delete an endpoint; it can be restored for 24 hours"},
		func(c *request) error { return s.Endpoints.Delete(c.ctx, c.scope, c.getID()) })
	handlePath(g, route{pattern: "POST /pause", id: "pause", tag: tag, summary: "Stop sending, and let deliveries queue"}, bindID(s.Endpoints.Pause))
	handlePath(g, route{pattern: "POST /resume", id: "resume", tag: tag, summary: "Make a paused or disabled endpoint active"}, bindID(s.Endpoints.Resume))
	handlePath(g, route{pattern: "POST /restore", id: "restore", tag: tag, summary: "Undo a deletion"}, bindID(s.Endpoints.Restore))
	handleBody(g, route{pattern: "POST /test", id: "test", tag: tag, summary: "Send a webhook.test, or an event type's example, now"},
		func(c *request, in *api.NewTest) (api.TestResult, error) {
			return s.Verification.SendTest(c.ctx, c.scope, c.getID(), *cmp.Or(in, &api.NewTest{}))
		})
	handleBody(g, route{pattern: "POST /rotate-secret", id: "rotate%Secret", tag: tag, summary: "Replace the signing secret"},
		func(c *request, in *api.Rotation) (api.RotatedSecret, error) {
			return s.Endpoints.RotateSecret(c.ctx, c.scope, c.getID(), *cmp.Or(in, &api.Rotation{}))
		})
	handlePath(g, route{pattern: "GET /verification-kit", id: "get%Kit", tag: tag, summary: "Get what a receiver needs to verify deliveries"},
		func(c *request) (signing.Kit, error) { return s.Verification.GetKit(c.scope, c.getID()) })
	handleBody(g, route{pattern: "POST /verify", id: "verify%Signature", tag: tag, summary: "Check a signature against the live secrets"},
		func(c *request, in api.Verification) (signing.Verdict, error) {
			return s.Verification.VerifySignature(c.scope, c.getID(), in)
		})
}

func registerDeliveryRoutes(s *service.Services, g group) {
	const tag = "Deliveries"
	g.prefix += "/webhooks/{id}"
	handleQuery(g, route{pattern: "GET /deliveries", id: "list%Deliveries", tag: tag, summary: "Read the delivery log, newest first"}, bindIDAndInput(s.Deliveries.List))
	handlePath(g, route{pattern: "GET /deliveries/{delivery_id}", id: "get%Delivery", tag: tag, summary: "Get a delivery with every attempt"}, bindIDAndPath("delivery_id", s.Deliveries.Get))
	handlePath(g, route{pattern: "POST /deliveries/{delivery_id}/retry", id: "retry%Delivery", tag: tag, summary: "Send a finished delivery again", status: http.StatusAccepted}, bindIDAndPath("delivery_id", s.Deliveries.Retry))
	handleQuery(g, route{pattern: "GET /redeliveries", id: "list%Redeliveries", tag: tag, summary: "List what has been retried on request"}, bindIDAndInput(s.Deliveries.ListRedeliveries))
	handleQuery(g, route{pattern: "GET /dead-letters", id: "list%DeadLetters", tag: tag, summary: "List the deliveries that have used up their attempts"}, bindIDAndInput(s.Deliveries.ListDeadLetters))
}

func registerReplayRoutes(s *service.Services, g group) {
	const tag = "Replays"
	handleBody(g, route{pattern: "POST /replays", id: "start%Replay", tag: tag, summary: "Send retained events again; a dry run answers 200", status: http.StatusAccepted, alternateStatus: http.StatusOK},
		func(c *request, in api.NewReplay) (api.Replay, error) {
			if in.DryRun {
				c.status = http.StatusOK
			}
			return s.Replays.Start(c.ctx, c.scope, c.getID(), in)
		})
	handlePath(g, route{pattern: "GET /replays", id: "list%Replays", tag: tag, summary: "List the latest replays"},
		func(c *request) (api.ReplayList, error) { return s.Replays.List(c.scope, c.getID()) })
	handlePath(g, route{pattern: "GET /replays/{replay_id}", id: "get%Replay", tag: tag, summary: "Get a replay's progress"},
		func(c *request) (api.Replay, error) {
			return s.Replays.Get(c.scope, c.getID(), c.r.PathValue("replay_id"))
		})
	handlePath(g, route{pattern: "POST /replays/{replay_id}/cancel", id: "cancel%Replay", tag: tag, summary: "Stop a replay"}, bindIDAndPath("replay_id", s.Replays.Cancel))
}
