package firehose

import (
	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/filter"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/producers/txn"
	"github.com/hooklog/hooklog/schemas/record"
)

// Routing is charged to the workspace in a filter.Budget's steps of about 25 ns.
const (
	endpointSteps = 2
	skipSteps     = 4
	// deliverySteps covers recording a delivery and adding it to its queue.
	deliverySteps = 100
)

// matchEndpoints appends a route, without a delivery id, or a skip to e for
// each of endpoints that subscribes to it. It is the only place where that is
// decided, for inline and deferred routing alike, and it charges subject.Budget
// for all of its work. Its only error is filter.ErrBudgetExhausted.
func (r *Router) matchEndpoints(e *record.Event, endpoints []*domain.Endpoint, subject *filter.Subject) error {
	steps := endpointSteps * int64(len(endpoints))
	for _, endpoint := range endpoints {
		switch {
		case endpoint.EncryptedSecrets == nil || !endpoint.Receives(&e.Event):
			continue
		case !endpoint.Enabled():
			e.Skips, steps = append(e.Skips, record.Skip{Endpoint: endpoint.ID}), steps+skipSteps
			continue
		}
		result, err := r.Evaluator.Evaluate(&endpoint.Options, subject)
		if err != nil {
			return err
		} else if result.Excluded {
			e.Skips, steps = append(e.Skips, record.Skip{Endpoint: endpoint.ID, Filtered: true}), steps+skipSteps
			continue
		}
		if err := r.Evaluator.ChargeTransform(&endpoint.Options, subject); err != nil {
			return err
		}
		route := record.Route{Endpoint: endpoint.ID, OrderKey: result.OrderKey, Global: endpoint.Workspace == domain.Operator, Failure: result.Failure}
		e.Routes, steps = append(e.Routes, route), steps+deliverySteps
	}
	if !subject.Budget.Charge(steps) {
		return filter.ErrBudgetExhausted
	}
	return nil
}

// createDeliveries gives each route its delivery id, and counts the failed ones towards the endpoint's alert.
func createDeliveries(tx *txn.Tx, routes []record.Route, deliveryOf func(record.Route) domain.Delivery) {
	for i := range routes {
		if routes[i].Delivery = domain.DeliveryID(tx.NextID()); routes[i].Failure != "" {
			d := deliveryOf(routes[i])
			if endpoint := tx.Endpoint(d.Workspace, d.Endpoint); endpoint != nil {
				commands.NoteExhausted(tx, endpoint, &d)
			}
		}
	}
}
