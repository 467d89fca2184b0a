package client_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/producers/client/events"
	"github.com/hooklog/hooklog/schemas/api"
)

func Example() {
	url, token, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{URL: url, Token: token})
	if err != nil {
		log.Fatal(err)
	}
	event, err := events.New(events.DomainVerified{DomainID: 7, Hostname: "go.example.com"})
	if err != nil {
		log.Fatal(err)
	}
	acme := c.Workspace("acme")
	if _, err := acme.Publish(ctx, event); err != nil {
		log.Fatal(err)
	}

	feed := acme.Feed(api.FeedQuery{EventFilter: api.EventFilter{Types: []string{"domain.*"}}})
	for event, err := range feed.Follow(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		data, _ := events.Decode(event.Type, event.Data)
		if verified, ok := data.(events.DomainVerified); ok {
			fmt.Println(verified.Hostname, "is verified")
			break // store feed.Cursor() to resume from here
		}
	}
	// Output: go.example.com is verified
}

func ExampleBatcher() {
	url, token, stop := exampleServer()
	defer stop()
	ctx := context.Background()

	c, err := client.New(client.Config{URL: url, Token: token})
	if err != nil {
		log.Fatal(err)
	}
	batcher := c.NewBatcher(client.BatchConfig{
		OnError: func(lost []api.NewEvent, err error) { fmt.Println(len(lost), "refused with", client.Status(err)) },
	})
	for _, eventType := range []string{"order.paid", "Not a type", "order.sent"} {
		if err := batcher.Add(ctx, api.NewEvent{WorkspaceID: "acme", Type: eventType, Data: []byte(`{"id":1}`)}); err != nil {
			log.Fatal(err)
		}
	}
	if err := batcher.Close(ctx); err != nil {
		log.Fatal(err)
	}
	fmt.Println(batcher.Published(), "published")
	// Output:
	// 1 refused with 422
	// 2 published
}

// exampleServer stands for "hooklog serve", with a workspace called acme.
func exampleServer() (url, token string, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	config := node.Defaults()
	config.Listen, config.Partitions, config.Logger = "127.0.0.1:0", 1, slog.New(slog.DiscardHandler)
	config.Data = assert.Must(os.MkdirTemp("", "hooklog-example"))
	n, listener, err := node.Listen(ctx, config)
	if err != nil {
		log.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- n.Serve(ctx, listener) }()
	<-n.Ready()
	url, token = "http://"+listener.Addr().String(), n.AdminToken
	assert.Must(assert.Must(client.New(client.Config{URL: url, Token: token})).CreateWorkspace(ctx, api.NewWorkspace{Name: "Acme", Key: "acme"}))
	return url, token, func() {
		cancel()
		<-served //nolint:errcheck // the example has ended
		n.Close()
		os.RemoveAll(config.Data)
	}
}
