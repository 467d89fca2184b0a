package httpapi

import "github.com/hooklog/hooklog/internal/service"

func registerBackfillRoutes(s *service.Services, g group) {
	const tag = "Replays"
	handleBody(g, route{pattern: "POST /webhooks/{id}/backfill", id: "backfill%Webhook", tag: tag, summary: "Queue archived events for an endpoint"}, bindIDAndInput(s.Backfills.Send))
	handleBody(g, route{pattern: "POST /backfill/check", id: "check%Backfill", tag: tag, summary: "Find the archived events that are erased or cancelled"}, bindInput(s.Backfills.FindWithdrawn))
}
