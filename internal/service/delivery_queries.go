package service

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/projections"
	"github.com/hooklog/hooklog/projections/deliveries"
	"github.com/hooklog/hooklog/schemas/api"
)

// endpointRef is an endpoint, and the scope in which a caller has been authorized to read it.
type endpointRef struct {
	Scope Scope
	ID    domain.EndpointID
}

func (r replica) newPresenter(ref endpointRef) (*deliveryPresenter, error) {
	e := r.env.Metadata.Endpoints.Get(ref.Scope.WorkspaceID(), ref.ID)
	if e == nil {
		return nil, domain.NoSuchEndpoint()
	}
	return r.presenter.forEndpoint(ref.Scope, e), nil
}

// deliverySearch selects deliveries from one endpoint's log.
type deliverySearch struct {
	deliveries.Query
	Workspace domain.WorkspaceID
	// EventID, if set, selects that event's deliveries. Offset and Limit then do not apply.
	EventID       string
	FindRecovered bool
}

type foundDelivery struct {
	domain.Delivery
	// IsRecovered is set only for a search with FindRecovered.
	IsRecovered bool
}

var findDeliveriesQuery = defineViewQuery("find_deliveries", func(r replica, v *projections.View, search deliverySearch) (found []foundDelivery, err error) {
	var rows []domain.Delivery
	if search.EventID != "" {
		rows, err = findByEventID(v, r.listWorkspaceIDs(search.Workspace), search.Query, search.EventID)
	} else {
		rows, err = v.Deliveries.List(search.Query)
	}
	found = make([]foundDelivery, len(rows))
	for i := 0; i < len(rows) && err == nil; i++ {
		if found[i].Delivery = rows[i]; search.FindRecovered {
			found[i].IsRecovered, err = isRecovered(v, &rows[i])
		}
	}
	return found, err
})

// listWorkspaceIDs returns workspace, and for domain.Operator also every workspace of the partition.
func (r replica) listWorkspaceIDs(workspace domain.WorkspaceID) []domain.WorkspaceID {
	ids := []domain.WorkspaceID{workspace}
	if workspace == domain.Operator {
		for _, w := range r.env.Metadata.Workspaces.List(domain.Operator) {
			if r.env.PartitionOf(w.ID) == r.index {
				ids = append(ids, w.ID)
			}
		}
	}
	return ids
}

// findByEventID returns the deliveries of the events with eventID, of which each workspace may have one.
func findByEventID(v *projections.View, workspaces []domain.WorkspaceID, q deliveries.Query, eventID string) (found []domain.Delivery, err error) {
	matches, err := v.Events.ListByID(workspaces, eventID)
	if err != nil {
		return nil, err
	}
	for _, event := range matches {
		ofEvent, err := v.Deliveries.ListByEvent(event.Event, q.Endpoint)
		if err != nil {
			return nil, err
		}
		found = append(found, ofEvent...)
	}
	return slices.DeleteFunc(found, func(d domain.Delivery) bool { return !q.Matches(&d) }), nil
}

// convertFunc is a method expression of deliveryPresenter.
type convertFunc[T any] func(*deliveryPresenter, *projections.View, *domain.Delivery) (T, error)

type deliveryBatch struct {
	Endpoint   endpointRef
	Deliveries []domain.Delivery
}

// defineConversion returns a query that converts a batch, or its first maxQueryBytes of payloads.
func defineConversion[T any](name string, convert convertFunc[T]) query[deliveryBatch, []T] {
	return defineViewQuery(name, func(r replica, v *projections.View, batch deliveryBatch) ([]T, error) {
		p, err := r.newPresenter(batch.Endpoint)
		items := make([]T, 0, len(batch.Deliveries))
		for i := 0; i < len(batch.Deliveries) && err == nil && p.payloadBytes < maxQueryBytes; i++ {
			var item T
			item, err = convert(p, v, &batch.Deliveries[i])
			items = append(items, item)
		}
		return items, err
	})
}

var (
	toDeliveriesQuery   = defineConversion("to_deliveries", (*deliveryPresenter).toDelivery)
	toRowsQuery         = defineConversion("to_delivery_rows", (*deliveryPresenter).toRow)
	toRedeliveriesQuery = defineConversion("to_redeliveries", (*deliveryPresenter).toRedelivery)
)

// convertDeliveries converts each of found on its partition, and keeps their order.
func (r *queryRunner) convertDeliveries[T any](ctx context.Context, endpoint endpointRef, found []foundDelivery, conversion query[deliveryBatch, []T]) ([]T, error) {
	items, indexesByPartition := make([]T, len(found)), map[int][]int{}
	for i := range found {
		partition := r.partitionOfID(int64(found[i].ID))
		indexesByPartition[partition] = append(indexesByPartition[partition], i)
	}
	_, err := mapConcurrently(slices.Collect(maps.Keys(indexesByPartition)), func(partition int) (none struct{}, _ error) {
		indexes := indexesByPartition[partition]
		rows := make([]domain.Delivery, len(indexes))
		for i, index := range indexes {
			rows[i] = found[index].Delivery
		}
		for len(rows) > 0 {
			converted, err := r.run(ctx, partition, conversion, deliveryBatch{endpoint, rows})
			if err != nil {
				return none, err
			}
			for i, item := range converted {
				items[indexes[i]] = item
			}
			rows, indexes = rows[len(converted):], indexes[len(converted):]
		}
		return none, nil
	})
	return items, err
}

type deliveryRef struct {
	Endpoint endpointRef
	ID       domain.DeliveryID
}

// defineLookup returns a query that finds and converts one delivery.
func defineLookup[T any](name string, convert convertFunc[T]) query[deliveryRef, T] {
	return defineViewQuery(name, func(r replica, v *projections.View, ref deliveryRef) (zero T, err error) {
		p, err := r.newPresenter(ref.Endpoint)
		if err != nil {
			return zero, err
		}
		d, err := v.Deliveries.Get(ref.Endpoint.ID, ref.ID)
		if d == nil {
			return zero, cmp.Or(err, domain.NoSuchDelivery())
		}
		return convert(p, v, d)
	})
}

type retryableDetail struct {
	Detail     api.DeliveryDetail
	RetryError string
}

var (
	getDeliveryQuery = defineLookup("get_delivery", (*deliveryPresenter).toDetail)

	getRetryableQuery = defineLookup("get_retryable_delivery", func(p *deliveryPresenter, v *projections.View, d *domain.Delivery) (retryableDetail, error) {
		detail, detailErr := p.toDetail(v, d)
		row, err := p.toRow(v, d)
		if detail.Withheld == "erased" || detail.Withheld == "expired" {
			row.RetryError = "its event is gone, so there is nothing to send"
		}
		return retryableDetail{detail, row.RetryError}, cmp.Or(detailErr, err)
	})

	// checkRetryQuery keeps a retry from sending an event that the endpoint's filter
	// never accepted. It is a query because an expression is too slow for the commit loop.
	checkRetryQuery = defineLookup("check_retry", func(p *deliveryPresenter, v *projections.View, d *domain.Delivery) (none struct{}, _ error) {
		if !filter.FailedInExpression(d) {
			return none, nil
		}
		e, err := v.Events.Get(d.Event)
		if e == nil || e.Erased() {
			return none, err
		}
		return none, new(filter.Evaluator).CheckRetry(&p.endpoint.Options, d, &filter.Subject{Event: &e.Event.Event})
	})
)
