package cli

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hooklog/hooklog/internal/cli/console"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

type deliveriesCmd struct {
	globalTenant
	List         deliveryListCmd  `cmd:"" default:"withargs" help:"List an endpoint's deliveries, newest first."`
	Show         deliveryShowCmd  `cmd:"" help:"Show one, with its body and every attempt."`
	Retry        deliveryRetryCmd `cmd:"" help:"Queue one again."`
	Redeliveries redeliveriesCmd  `cmd:"" help:"List what was retried on request."`
	DeadLetters  deadLettersCmd   `cmd:"" help:"List those that ran out of attempts."`
}

func (deliveriesCmd) Help() string {
	return "To retry many at once, use \"hooklog replay --only failed\".\n\n" + examples(
		"hooklog deliveries list -w 42 1298 --status failed --since 1d", "hooklog deliveries retry -w 42 1298 129845894316040")
}

var deliveryTable = console.Table[api.Delivery]{
	Noun: "delivery", Header: "ID CREATED TYPE EVENT STATUS RESPONSE ATTEMPTS NEXT ERROR",
	Row: func(d api.Delivery) []any {
		attempts := fmt.Sprint(d.Attempts)
		if d.MaxAttempts != nil {
			attempts += fmt.Sprint("/", *d.MaxAttempts)
		}
		return []any{d.ID, d.CreatedAt, d.EventType, d.EventID, d.Status, d.ResponseStatus, attempts, d.NextRetryAt, d.LastError}
	},
}

type deliveryListCmd struct {
	webhookArg
	Status  string `enum:",pending,delivered,failed" default:"" placeholder:"STATUS" help:"pending, delivered or failed."`
	Outcome string `enum:",2xx,3xx,4xx,5xx,no_response" default:"" placeholder:"CLASS" help:"Of the last attempt: 2xx, 3xx, 4xx, 5xx or no_response."`
	Type    string `placeholder:"TYPE" help:"An event type or pattern."`
	EventID string `placeholder:"ID" help:"Only this event's."`
	timeRange
	limited
}

func (c deliveryListCmd) Run(s *session, hook client.Webhook) error {
	return deliveryTable.PrintSome(s.Console, hook.Deliveries(s.ctx, api.DeliveryQuery{
		EventType: c.Type, Status: c.Status, Outcome: c.Outcome, EventID: c.EventID, Since: string(c.Since), Until: string(c.Until),
	}), c.Limit)
}

type deliveryArgs struct {
	webhookArg
	Delivery string `arg:"" help:"The delivery's id, as the receiver saw it."`
}

type deliveryShowCmd struct{ deliveryArgs }

func (c deliveryShowCmd) Run(s *session, hook client.Webhook) error {
	d, err := hook.Delivery(s.ctx, c.Delivery)
	if err != nil {
		return err
	}
	if err := s.Show(d, "payload", "attempt_log"); err != nil || s.JSON {
		return err
	}
	for _, attempt := range d.History {
		for _, line := range attemptLines(attempt) {
			err = cmp.Or(err, s.Line("%s", line))
		}
	}
	return err
}

func attemptLines(a api.Attempt) []string {
	lines := []string{"", fmt.Sprintf("Attempt %d at %s: %s in %d ms", a.Number, console.Cell(a.StartedAt), a.Result, a.DurationMS)}
	headers := func(mark string, all map[string]string) {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			lines = append(lines, mark+name+": "+all[name])
		}
	}
	headers("> ", a.RequestHeaders)
	if a.ResponseStatus != nil {
		lines = append(lines, fmt.Sprint("< ", *a.ResponseStatus))
	} else if a.Error != nil {
		lines = append(lines, "! "+*a.Error)
	}
	headers("< ", a.ResponseHeaders)
	if a.ResponseBody != nil && *a.ResponseBody != "" {
		lines = append(lines, "< "+*a.ResponseBody)
	}
	return lines
}

type deliveryRetryCmd struct{ deliveryArgs }

func (c deliveryRetryCmd) Run(s *session, hook client.Webhook) error {
	d, err := hook.Retry(s.ctx, c.Delivery)
	return s.report(err, d, "Queued delivery %s.", d.ID)
}

type redeliveriesCmd struct {
	webhookArg
	limited
}

func (c redeliveriesCmd) Run(s *session, hook client.Webhook) error {
	return console.Table[api.Redelivery]{
		Noun: "redelivery", Header: "ROOT TYPE EVENT STATUS ATTEMPTS",
		Row: func(r api.Redelivery) []any {
			return []any{r.DeliveryRoot, r.EventType, r.EventID, r.Status, r.Attempts}
		},
	}.PrintSome(s.Console, hook.Redeliveries(s.ctx), c.Limit)
}

type deadLettersCmd struct {
	webhookArg
	limited
}

func (c deadLettersCmd) Run(s *session, hook client.Webhook) error {
	table := deliveryTable
	table.Noun = "dead letter"
	return table.PrintSome(s.Console, hook.DeadLetters(s.ctx), c.Limit)
}
