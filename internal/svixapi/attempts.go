package svixapi

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/netpolicy"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/svix"
)

// attemptHandlers serves the operations on attempts and deliveries.
type attemptHandlers struct{ services *service.Services }

const (
	attemptIDPrefix = "atmpt_"
	// deliveryCursorPrefix starts the iterator of a list of delivery summaries.
	deliveryCursorPrefix = "dlv_"
)

type messageStatus struct {
	Status     int    `json:"status"`
	StatusText string `json:"statusText"`
}

var (
	statuses = map[domain.DeliveryStatus]messageStatus{domain.Delivered: {0, "success"}, domain.Failed: {2, "fail"}, domain.Pending: {3, "sending"}}
	// statusFilters has 1, which is "pending", as another name for "sending".
	statusFilters = map[string]domain.DeliveryStatus{"0": domain.Delivered, "1": domain.Pending, "2": domain.Failed, "3": domain.Pending}
)

func (r *request) getStatus() *domain.DeliveryStatus {
	if !r.query.Has("status") {
		return nil
	}
	status, isKnown := statusFilters[r.query.Get("status")]
	if !isKnown {
		r.rejectParameter("status", "0, 1, 2 or 3")
	}
	return &status
}

type attempt struct {
	ID string `json:"id"`
	messageStatus
	MessageID  string `json:"msgId"`
	EndpointID string `json:"endpointId"`
	URL        string `json:"url"`
	// Response is the response's body, or the error if there was no response.
	Response   string `json:"response"`
	StatusCode int    `json:"responseStatusCode"`
	DurationMS int64  `json:"responseDurationMs"`
	// TriggerType is 0 for a scheduled attempt and 1 for a manual one.
	TriggerType int       `json:"triggerType"`
	Timestamp   time.Time `json:"timestamp"`
}

func parseAttemptID(text string) (id service.AttemptID, ok bool) {
	deliveryText, numberText, _ := strings.CutLast(text, "_")
	delivery, hasDelivery := parseID(deliveryText, attemptIDPrefix)
	number, hasNumber := parseID(numberText, "")
	return service.AttemptID{Delivery: domain.DeliveryID(delivery), Number: int(number)}, hasDelivery && hasNumber
}

// newEndpointLookup returns a function that converts each endpoint once. For a
// deleted endpoint, that returns only an ID and false.
func (h attemptHandlers) newEndpointLookup(r *request) func(domain.EndpointID) (svix.Endpoint, bool) {
	endpoints := map[domain.EndpointID]svix.Endpoint{}
	return func(id domain.EndpointID) (svix.Endpoint, bool) {
		if _, isCached := endpoints[id]; !isCached {
			endpoints[id] = svix.Endpoint{ID: svix.FormatID(svix.EndpointIDPrefix, id)}
			if w, err := h.services.Endpoints.GetSettings(r.scope, id.String()); err == nil {
				endpoints[id] = toEndpoint(h.services.Endpoints, r, w)
			}
		}
		return endpoints[id], endpoints[id].URL != nil
	}
}

func toAttempt(record service.AttemptRecord, endpoint svix.Endpoint) attempt {
	out := attempt{
		ID: fmt.Sprintf("%s%d_%d", attemptIDPrefix, record.ID.Delivery, record.ID.Number), messageStatus: statuses[domain.Failed],
		MessageID: record.EventID, EndpointID: endpoint.ID, URL: *cmp.Or(endpoint.URL, new("about:blank")),
		Response: *cmp.Or(record.ResponseBody, new("EXPUNGED")), DurationMS: record.DurationMS, Timestamp: record.StartedAt,
	}
	// An endpoint's earlier URLs are kept only in their masked form.
	if masked, _ := netpolicy.Mask(out.URL); record.URL != "" && record.URL != masked {
		out.URL = record.URL
	}
	if record.ResponseStatus != nil {
		out.StatusCode = *record.ResponseStatus
	} else {
		out.Response = *cmp.Or(record.Error, new(""))
	}
	if record.Succeeded {
		out.messageStatus = statuses[domain.Delivered]
	}
	if record.IsManual {
		out.TriggerType = 1
	}
	return out
}

// listAttempts lists the attempts of the path's endpoint or message.
func (h attemptHandlers) listAttempts(r *request) (list svix.List[attempt], err error) {
	p, q := parseHistoryQuery[attempt](r)
	q.Status = r.getStatus()
	withContent, codeClass := r.getBool("with_content", true), r.getParameter("status_code_class", "0, 100, 200, 300, 400 or 500", -1, strconv.Atoi)
	cursor, ok := parseAttemptID(p.cursor)
	if !ok && p.cursor != "" {
		r.rejectParameter("iterator", "an iterator of this list")
	}
	if r.queryErr != nil {
		return list, r.queryErr
	}
	findEndpoint := h.newEndpointLookup(r)
	err = h.services.History.ScanAttempts(r.ctx, r.scope, q, cursor, func(record service.AttemptRecord) bool {
		endpoint, _ := findEndpoint(record.Endpoint)
		out := toAttempt(record, endpoint)
		if !withContent {
			out.Response = "{}"
		}
		return (codeClass >= 0 && out.StatusCode/100*100 != codeClass) || p.add(out, out.ID, 0)
	})
	return p.toList(), err
}

func (h attemptHandlers) findAttempt(r *request) (found service.AttemptRecord, err error) {
	id, _ := parseAttemptID(r.PathValue("attempt"))
	err = h.services.History.ScanAttempts(r.ctx, r.scope, service.HistoryQuery{EventID: r.PathValue("message")}, service.AttemptID{}, func(record service.AttemptRecord) bool {
		found = record
		return record.ID != id
	})
	if err == nil && (found.ID != id || id.Delivery == 0) {
		err = domain.NewError(domain.NotFound, "this message has no attempt with this id")
	}
	return found, err
}

func (h attemptHandlers) getAttempt(r *request) (attempt, error) {
	record, err := h.findAttempt(r)
	endpoint, _ := h.newEndpointLookup(r)(record.Endpoint)
	return toAttempt(record, endpoint), err
}

func (h attemptHandlers) expungeAttempt(r *request) (noContent, error) {
	record, err := h.findAttempt(r)
	if err != nil {
		return noContent{}, err
	}
	return noContent{}, h.services.Deliveries.EraseResponse(r.ctx, r.scope, record.Endpoint, record.ID)
}

type deliveryState struct {
	messageStatus
	NextAttempt *time.Time `json:"nextAttempt"`
}

// listDeliveries lists the delivery summaries of the path's endpoint or message. It leaves out those for which convert returns false.
func (h attemptHandlers) listDeliveries[T any](r *request, convert func(service.DeliverySummary, deliveryState) (T, bool)) (list svix.List[T], err error) {
	p, q := parseHistoryQuery[T](r)
	q.Status = r.getStatus()
	cursor := domain.DeliveryID(p.getNumericCursor(r, deliveryCursorPrefix))
	if r.queryErr != nil {
		return list, r.queryErr
	}
	err = h.services.History.ScanDeliveries(r.ctx, r.scope, q, cursor, func(d service.DeliverySummary) bool {
		item, isListed := convert(d, deliveryState{statuses[d.Status], d.NextAttempt})
		return !isListed || p.add(item, deliveryCursorPrefix+d.First.String(), len(d.Event.Data))
	})
	return p.toList(), err
}

type endpointMessage struct {
	message
	deliveryState
}

func (h attemptHandlers) listEndpointMessages(r *request) (svix.List[endpointMessage], error) {
	withContent := r.getBool("with_content", true)
	return h.listDeliveries(r, func(d service.DeliverySummary, state deliveryState) (endpointMessage, bool) {
		return endpointMessage{toMessage(d.Event, withContent), state}, true
	})
}

type messageEndpoint struct {
	svix.Endpoint
	deliveryState
}

func (h attemptHandlers) listMessageEndpoints(r *request) (svix.List[messageEndpoint], error) {
	findEndpoint := h.newEndpointLookup(r)
	return h.listDeliveries(r, func(d service.DeliverySummary, state deliveryState) (messageEndpoint, bool) {
		endpoint, exists := findEndpoint(d.Endpoint)
		return messageEndpoint{endpoint, state}, exists
	})
}

func (h attemptHandlers) resendMessage(r *request) (struct{}, error) {
	return struct{}{}, h.services.Deliveries.Resend(r.ctx, r.scope, r.getEndpointName(), r.PathValue("message"))
}

type endpointStats struct {
	Success  int `json:"success"`
	Pending  int `json:"pending"`
	Sending  int `json:"sending"`
	Fail     int `json:"fail"`
	Canceled int `json:"canceled"`
}

const defaultStatsWindow = 28 * 24 * time.Hour

func (h attemptHandlers) getStats(r *request) (endpointStats, error) {
	q := service.HistoryQuery{EndpointID: r.getEndpointName(), Since: r.getTime("since"), Until: r.getTime("until")}
	if r.queryErr != nil {
		return endpointStats{}, r.queryErr
	}
	q.Since = cmp.Or(q.Since, cmp.Or(q.Until, time.Now()).Add(-defaultStatsWindow))
	counts, err := h.services.History.CountAttempts(r.ctx, r.scope, q)
	return endpointStats{Success: counts.Succeeded, Pending: counts.Queued, Sending: counts.Retrying, Fail: counts.Failed}, err
}

type backgroundTask struct {
	ID        string    `json:"id"`
	Status    string    `json:"status"`
	Task      string    `json:"task"`
	UpdatedAt time.Time `json:"updatedAt"`
}

// recoverEndpoint starts a replay of the endpoint's failed deliveries.
func (h attemptHandlers) recoverEndpoint(r *request) (backgroundTask, error) {
	in, err := decodeBody[struct {
		Since string `json:"since"`
		Until string `json:"until"`
	}](r.body)
	if err != nil {
		return backgroundTask{}, err
	}
	job, err := h.services.Replays.Start(r.ctx, r.scope, r.getEndpointName(), api.NewReplay{Since: in.Since, Until: in.Until, Only: domain.ReplayFailed})
	return backgroundTask{fmt.Sprint("qtask_", job.ID), "running", "endpoint.recover", job.CreatedAt}, err
}
