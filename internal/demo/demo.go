// Package demo runs a throwaway server and a receiver, and shows webhooks
// passing from one to the other.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/service"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	workspace          = "42"
	walkThroughTimeout = 30 * time.Second
)

// Options are the demo's flags.
type Options struct {
	Listen  string
	Once    bool
	Version string
}

// Run returns when the walk-through is over if o.Once is set, and else when ctx ends.
func Run(ctx context.Context, out io.Writer, o Options) (err error) {
	c := node.Defaults()
	if c.Data, err = os.MkdirTemp("", "hooklog-demo-"); err != nil {
		return err
	}
	defer os.RemoveAll(c.Data)
	c.Listen, c.Version, c.AllowNetwork = o.Listen, o.Version, []string{"127.0.0.0/8"}
	c.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	sink, err := listen(out)
	if err != nil {
		return err
	}
	defer sink.close()
	n, listener, err := node.Listen(ctx, c)
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	defer stop()
	served := make(chan error, 1)
	go func() { served <- n.Serve(serving, listener) }()

	if err = walkThrough(serving, n, sink, o.Once); err != nil || o.Once {
		stop()
	}
	return errors.Join(err, <-served, n.Close())
}

var events = []string{
	`{"type":"link.created","data":{"id":101,"slug":"spring-sale","destination_url":"https://example.com/sale","title":"Spring sale"}}`,
	`{"type":"link.created","data":{"id":102,"slug":"docs","destination_url":"https://example.com/docs","title":"Manual"}}`,
	`{"type":"link.updated","data":{"id":101,"slug":"spring-sale","destination_url":"https://example.com/sale-2","title":"Spring sale"}}`,
	`{"type":"link.deleted","data":{"id":102,"slug":"docs","destination_url":"https://example.com/docs","title":"Manual"}}`,
}

func walkThrough(ctx context.Context, n *node.Node, sink *receiver, once bool) error {
	ctx, cancel := context.WithTimeout(ctx, walkThroughTimeout)
	defer cancel()
	select {
	case <-n.Ready():
	case <-ctx.Done():
		return ctx.Err()
	}
	s := n.Services
	scope, hook, err := setUp(ctx, n, sink)
	if err != nil {
		return err
	}
	sink.say("Hooklog is at %s, with workspace %s and an endpoint at %s.\nPublishing %d link events. The receiver will fail one of them once.\n",
		n.Services.PublicURL, workspace, sink.url(), len(events))
	producer, err := s.Publishing.NewProducer(ctx, scope.Caller, workspace)
	for i := 0; i < len(events) && err == nil; i++ {
		_, err = producer.Publish(ctx, []byte(events[i]), "")
	}
	if err != nil {
		return err
	}
	if err := showLog(ctx, s, scope, hook, sink); err != nil {
		return err
	}
	if err := addSamples(ctx, s, scope, producer, sink.origin); err != nil {
		return fmt.Errorf("add the sample data: %w", err)
	}
	link, err := s.Keys.CreatePortalLink(ctx, scope, api.NewPortalLink{UserID: "demo", Role: domain.Owner})
	if err != nil {
		return err
	}
	base := n.Services.PublicURL + "/v1/workspaces/" + workspace
	sink.say(`
To go on, in another terminal:

  export TOKEN=%[1]s
  curl -H "Authorization: Bearer $TOKEN" %[2]s/events -d '{"type":"link.created","data":{"id":103,"slug":"hello"}}'
  curl -H "Authorization: Bearer $TOKEN" %[2]s/webhooks/%[3]s/deliveries

The dashboard, signed in, with sample data (the link works once, within 10 minutes):

  %[4]s

For the operator's pages, paste the token above at %[5]s/sign-in
`, n.AdminToken, base, hook, link.URL, n.Services.PublicURL)
	if once {
		sink.say("Run it without --once to keep the server up for these.")
	} else {
		sink.say("Ctrl-C stops the server and deletes its data.")
	}
	return nil
}

func setUp(ctx context.Context, n *node.Node, sink *receiver) (scope service.Scope, hook string, err error) {
	s := n.Services
	admin, err := s.Auth.Authenticate(ctx, n.AdminToken)
	if err != nil {
		return scope, "", err
	}
	if scope, err = s.Auth.OpenScope(ctx, admin, ""); err == nil {
		_, err = s.Workspaces.Create(ctx, scope, api.NewWorkspace{ID: 42, Name: "Demo", Plan: "agency"})
	}
	if err == nil {
		scope, err = s.Auth.OpenScope(ctx, admin, workspace)
	}
	if err != nil {
		return scope, "", err
	}
	made, err := s.Endpoints.Create(ctx, scope, api.NewWebhook{WebhookChange: api.WebhookChange{
		URL: new(sink.url()), Events: []string{"link.*"}, Description: api.Set("The demo's receiver"), RetrySchedule: api.Set([]int{1, 5}),
	}})
	if err != nil {
		return scope, "", err
	}
	return scope, made.ID.String(), sink.serve(made.Secret)
}

// waitForDeliveries waits until an endpoint has n deliveries with a status, and returns them.
func waitForDeliveries(ctx context.Context, s *service.Services, scope service.Scope, hook, status string, n int) ([]api.Delivery, error) {
	for {
		log, err := s.Deliveries.List(ctx, scope, hook, api.DeliveryQuery{Status: status})
		if err != nil || len(log.Deliveries) >= n {
			return log.Deliveries, err
		}
		select {
		case <-ctx.Done():
			return nil, fmt.Errorf("wait for the deliveries: %w", ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
}

// showLog waits for every delivery to succeed, and prints the delivery log.
func showLog(ctx context.Context, s *service.Services, scope service.Scope, hook string, sink *receiver) error {
	delivered, err := waitForDeliveries(ctx, s, scope, hook, "delivered", len(events))
	if err != nil {
		return err
	}
	sink.say("\nThe delivery log:")
	for _, d := range delivered {
		sink.say("  %-13s delivery %s  %s on attempt %d of %d", d.EventType, d.ID, d.Status, d.Attempts, *d.MaxAttempts)
	}
	return nil
}
