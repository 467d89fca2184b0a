package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/signing"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

// maxMergedOffset bounds the rows read to skip an offset across partitions.
const maxMergedOffset = 10_000

var (
	deliveryStatuses = map[string]domain.DeliveryStatus{"pending": domain.Pending, "delivered": domain.Delivered, "failed": domain.Failed}
	responseClasses  = map[string]domain.ResponseClass{"no_response": domain.NoResponse, "2xx": 2, "3xx": 3, "4xx": 4, "5xx": 5}
)

// DeliveryService reads delivery logs and retries deliveries.
type DeliveryService struct {
	metadata *metadata.Metadata
	cluster  Cluster
	queries  *queryRunner
}

// List returns a page of an endpoint's delivery log, newest first.
func (s *DeliveryService) List(ctx context.Context, scope Scope, endpointID string, in api.DeliveryQuery) (list api.DeliveryList, err error) {
	list.Deliveries, list.NextCursor, err = s.readPage(ctx, scope, endpointID, in, deliveries.Query{}, toDeliveriesQuery)
	return list, err
}

// ListRows is List without payloads, optionally of dead letters only.
func (s *DeliveryService) ListRows(ctx context.Context, scope Scope, endpointID string, in api.DeliveryQuery, deadLetters bool) (rows []DeliveryRow, next *string, err error) {
	return s.readPage(ctx, scope, endpointID, in, deliveries.Query{Dead: deadLetters}, toRowsQuery)
}

// ListDeadLetters returns a page of the deliveries that have exhausted their attempts.
func (s *DeliveryService) ListDeadLetters(ctx context.Context, scope Scope, endpointID string, page api.Page) (list api.DeadLetterList, err error) {
	list.DeadLetters, list.NextCursor, err = s.readPage(ctx, scope, endpointID, api.DeliveryQuery{Page: page}, deliveries.Query{Dead: true}, toDeliveriesQuery)
	return list, err
}

// ListRedeliveries returns a page of the deliveries that were retried manually.
func (s *DeliveryService) ListRedeliveries(ctx context.Context, scope Scope, endpointID string, page api.Page) (list api.RedeliveryList, err error) {
	list.Redeliveries, list.NextCursor, err = s.readPage(ctx, scope, endpointID, api.DeliveryQuery{Page: page}, deliveries.Query{Retried: true}, toRedeliveriesQuery)
	return list, err
}

// Get returns one delivery with its attempts.
func (s *DeliveryService) Get(ctx context.Context, scope Scope, endpointID, deliveryID string) (api.DeliveryDetail, error) {
	return s.readOne(ctx, scope, endpointID, deliveryID, getDeliveryQuery)
}

// GetWithRetryError is Get, with the reason why the delivery cannot be retried, or "".
func (s *DeliveryService) GetWithRetryError(ctx context.Context, scope Scope, endpointID, deliveryID string) (detail api.DeliveryDetail, retryError string, err error) {
	found, err := s.readOne(ctx, scope, endpointID, deliveryID, getRetryableQuery)
	return found.Detail, found.RetryError, err
}

// Retry queues a finished delivery again, and returns the pending delivery.
func (s *DeliveryService) Retry(ctx context.Context, scope Scope, endpointID, deliveryID string) (api.Delivery, error) {
	e, err := findEndpoint(s.metadata, scope, domain.Resend, endpointID)
	if err != nil {
		return api.Delivery{}, err
	}
	id, _ := signing.ParseID(deliveryID) // a malformed id becomes 0, which is not found
	partition := s.queries.partitionOfID(int64(id))
	endpoint := endpointRef{scope, e.ID}
	if _, err := s.queries.run(ctx, partition, checkRetryQuery, deliveryRef{endpoint, id}); err != nil {
		return api.Delivery{}, err
	}
	in := commands.OnDelivery{OnEndpoint: commands.OnEndpoint{By: scope.issuer(), Endpoint: e.ID}, Delivery: id}
	queued, err := commands.RetryDelivery.Run(ctx, s.cluster, partition, in)
	if err != nil {
		return api.Delivery{}, err
	}
	converted, err := s.queries.convertDeliveries(ctx, endpoint, []foundDelivery{{Delivery: queued}}, toDeliveriesQuery)
	return converted[0], err
}

// Resend sends an event to an endpoint now, whatever has become of earlier deliveries.
func (s *DeliveryService) Resend(ctx context.Context, scope Scope, endpointID, eventID string) error {
	e, err := findEndpoint(s.metadata, scope, domain.Edit, endpointID)
	if err != nil {
		return err
	}
	partition := s.queries.env.PartitionOf(e.Workspace)
	event, err := s.queries.run(ctx, partition, findEventQuery, eventKey{scope.WorkspaceID(), eventID})
	if err == nil {
		in := commands.Resend{OnEndpoint: commands.OnEndpoint{By: scope.issuer(), Endpoint: e.ID}, Event: event.Seq}
		_, err = commands.ResendEvent.Run(ctx, s.cluster, partition, in)
	}
	return err
}

// EraseResponse permanently withholds the receiver's response to one attempt.
func (s *DeliveryService) EraseResponse(ctx context.Context, scope Scope, endpoint domain.EndpointID, attempt AttemptID) error {
	if err := scope.Authorize(domain.Manage); err != nil {
		return err
	}
	delivery := commands.OnDelivery{OnEndpoint: commands.OnEndpoint{By: scope.issuer(), Endpoint: endpoint}, Delivery: attempt.Delivery}
	_, err := commands.EraseResponse.Run(ctx, s.cluster, s.queries.partitionOfID(int64(attempt.Delivery)), commands.ResponseErasure{OnDelivery: delivery, Attempt: attempt.Number})
	return err
}

// openLog authorizes a read of an endpoint's delivery log, and waits until it is current.
func (s *DeliveryService) openLog(ctx context.Context, scope Scope, endpointID string) (endpointRef, error) {
	e, err := findEndpoint(s.metadata, scope, domain.ReadWebhooks, endpointID)
	if err != nil {
		return endpointRef{}, err
	}
	return endpointRef{scope, e.ID}, waitForHistory(ctx, s.cluster, scope)
}

func (s *DeliveryService) readOne[T any](ctx context.Context, scope Scope, endpointID, deliveryID string, lookup query[deliveryRef, T]) (zero T, err error) {
	endpoint, err := s.openLog(ctx, scope, endpointID)
	if err != nil {
		return zero, err
	}
	id, _ := signing.ParseID(deliveryID) // a malformed id becomes 0, which is not found
	return s.queries.run(ctx, s.queries.partitionOfID(int64(id)), lookup, deliveryRef{endpoint, id})
}

// readPage converts the newest deliveries that match both in and q.
func (s *DeliveryService) readPage[T any](ctx context.Context, scope Scope, endpointID string, in api.DeliveryQuery, q deliveries.Query, conversion query[deliveryBatch, []T]) (items []T, next *string, err error) {
	endpoint, err := s.openLog(ctx, scope, endpointID)
	if err != nil {
		return nil, nil, err
	}
	if err := s.parseDeliveryQuery(in, &q); err != nil {
		return nil, nil, err
	}
	q.Endpoint = endpoint.ID
	search := deliverySearch{Query: q, Workspace: scope.WorkspaceID(), EventID: in.EventID}
	var found []foundDelivery
	if q.Dead {
		found, next, err = s.findDeadLetters(ctx, search)
	} else {
		found, err = s.findDeliveries(ctx, search)
	}
	if err != nil {
		return nil, nil, err
	}
	if len(found) > in.Size() {
		found = found[:in.Size()]
		next = formatCursor(int64(found[len(found)-1].ID))
	}
	items, err = s.queries.convertDeliveries(ctx, endpoint, found, conversion)
	return items, next, err
}

func (s *DeliveryService) parseDeliveryQuery(in api.DeliveryQuery, q *deliveries.Query) (err error) {
	if q.Since, q.Until, err = parseTimeRange(in.Since, in.Until); err != nil {
		return err
	}
	if in.EventType != "" {
		if q.Types, err = parsePatterns(s.metadata, "event_type", []string{in.EventType}); err != nil {
			return err
		}
	}
	if status, ok := deliveryStatuses[in.Status]; ok {
		q.Status = &status
	}
	if class, ok := responseClasses[in.Outcome]; ok {
		q.Response = &class
	}
	before, err := parseCursor(in.Cursor)
	q.Before, q.Offset, q.Limit = domain.DeliveryID(before), max(in.Offset, 0), in.Size()+1
	return err
}

// CountNewer counts the deliveries that match in and precede the page at in.Cursor, up to api.MaxPage.
func (s *DeliveryService) CountNewer(ctx context.Context, scope Scope, endpointID string, in api.DeliveryQuery, deadLetters bool) (int, error) {
	e, err := findEndpoint(s.metadata, scope, domain.ReadWebhooks, endpointID)
	q := deliveries.Query{Dead: deadLetters}
	if err := cmp.Or(err, s.parseDeliveryQuery(in, &q)); err != nil {
		return 0, err
	}
	first := q.Before
	q.Endpoint, q.Before, q.Limit = e.ID, 0, api.MaxPage
	found, err := s.findDeliveries(ctx, deliverySearch{Query: q, Workspace: scope.WorkspaceID(), EventID: in.EventID})
	return len(slices.DeleteFunc(found, func(d foundDelivery) bool { return d.ID < first })), err
}

// findDeliveries merges the results of the search's partitions, newest first.
func (s *DeliveryService) findDeliveries(ctx context.Context, search deliverySearch) ([]foundDelivery, error) {
	if search.Workspace != domain.Operator && search.EventID == "" {
		return s.queries.runFor(ctx, search.Workspace, findDeliveriesQuery, search)
	}
	if search.Offset > maxMergedOffset {
		return nil, domain.InvalidField("offset", "is at most %d here; page with cursor instead", maxMergedOffset)
	}
	offset := search.Offset
	search.Offset, search.Limit = 0, offset+search.Limit
	byPartition, err := s.queries.runAll(ctx, search.Workspace, findDeliveriesQuery, search)
	found := slices.Concat(byPartition...)
	slices.SortFunc(found, func(a, b foundDelivery) int { return cmp.Compare(b.ID, a.ID) })
	return found[min(offset, len(found)):min(search.Limit, len(found))], err
}
