package httpapi

import (
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

func registerCatalogueRoutes(s *service.Services, g group) {
	const tag = "Catalogue"
	handlePath(g, route{pattern: "GET /event-types", id: "listEventTypes", tag: tag, summary: "List the catalogue"},
		func(c *request) (api.EventTypeList, error) { return s.Catalog.ListTypes(c.scope), nil })
	handlePath(g, route{pattern: "GET /event-types/{name}", id: "getEventType", tag: tag, summary: "Get an event type"},
		func(c *request) (api.EventType, error) { return s.Catalog.GetType(c.scope, c.r.PathValue("name")) })
	handleBody(g, route{pattern: "PUT /event-types/{name}", id: "putEventType", tag: tag, summary: "Add or replace an event type", alternateStatus: http.StatusCreated},
		func(c *request, in api.EventTypeChange) (api.EventType, error) {
			saved, isNew, err := s.Catalog.PutType(c.ctx, c.scope, c.r.PathValue("name"), in)
			if isNew {
				c.status = http.StatusCreated
			}
			return saved, err
		})
	handleDelete(g, route{pattern: "DELETE /event-types/{name}", id: "deleteEventType", tag: tag, summary: "Remove a custom event type"},
		func(c *request) error { return s.Catalog.DeleteType(c.ctx, c.scope, c.r.PathValue("name")) })
	handlePath(g, route{pattern: "GET /scrub-rules", id: "getScrubRules", tag: tag, summary: "Get the operator's scrub rules"},
		func(c *request) (api.ScrubRules, error) { return s.Catalog.GetScrubRules(c.scope) })
	handleBody(g, route{pattern: "PUT /scrub-rules", id: "putScrubRules", tag: tag, summary: "Replace the operator's scrub rules"}, bindInput(s.Catalog.PutScrubRules))
}

func registerOperatorRoutes(s *service.Services, g group) {
	const tag = "Operations"
	handlePath(g, route{pattern: "GET /status", id: "getStatus", tag: tag, summary: "Show nodes, partitions and lag"},
		func(c *request) (api.Status, error) { return s.System.GetStatus(c.ctx, c.scope) })
	handlePath(g, route{pattern: "GET /hold", id: "getHold", tag: tag, summary: "Show what is held"},
		func(c *request) (api.Hold, error) { return s.Holds.Get(c.scope) })
	handleBody(g, route{pattern: "PUT /hold", id: "putHold", tag: tag, summary: "Hold sending, for everything or by type"}, bindInput(s.Holds.Put))
	handlePath(g, route{pattern: "DELETE /hold", id: "release", tag: tag, summary: "Release the hold"},
		func(c *request) (api.Hold, error) { return s.Holds.Release(c.ctx, c.scope) })
	handleBody(g, route{pattern: "POST /cancellations", id: "cancel", tag: tag, summary: "Retract events by type and time, and end their waiting deliveries"}, bindInput(s.Events.Cancel))
	handleBody(g, route{pattern: "POST /erasures", id: "eraseMatching", tag: tag, summary: "Erase every event that a filter matches"}, bindInput(s.Events.EraseMatching))
	handleQuery(g, route{pattern: "GET /rejected", id: "listRejected", tag: tag, summary: "List the Kafka records that could not be used"}, bindInput(s.Rejected.List))
	handlePath(g, route{pattern: "POST /rejected/{id}/redrive", id: "redrive", tag: tag, summary: "Try a rejected record again", status: http.StatusAccepted}, bindID(s.Rejected.Redrive))
	handlePath(g, route{pattern: "POST /rejected/redrive", id: "redriveAll", tag: tag, summary: "Try every rejected record again"},
		func(c *request) (api.Redriven, error) { return s.Rejected.RedriveAll(c.ctx, c.scope) })
}

const backupType = "application/gzip"

func registerBackupRoutes(s *service.Services, g group) {
	op := g.newOperation(route{pattern: "GET /backup", id: "backUp", tag: "Operations", summary: "Download a backup of the embedded log"})
	op.Responses["200"] = &huma.Response{
		Description: "A file for hooklog restore.", Content: newContent(backupType, &huma.Schema{Type: huma.TypeString, Format: "binary"}),
	}
	register(g.API, op, func(c *request, _ *struct{}) (*huma.StreamResponse, error) {
		write, err := s.System.PrepareBackup(c.ctx, c.scope)
		return &huma.StreamResponse{Body: func(huma.Context) {
			body := &download{request: c}
			if err := write(body); err != nil && !body.started {
				g.WriteError(c.w, c.r, err)
			} else if err != nil {
				g.logger.Warn("a backup was interrupted", "error", err)
				panic(http.ErrAbortHandler) // so that no client treats the truncated file as complete
			}
		}}, err
	})
}

// download may take any time, as long as the client keeps reading.
type download struct {
	*request
	started bool
}

func (d *download) Write(p []byte) (int, error) {
	if !d.started {
		d.started = true
		d.w.Header().Set("Content-Type", backupType)
	}
	d.extendWriteDeadline()
	return d.w.Write(p)
}
