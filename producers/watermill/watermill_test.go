package watermill_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	hooklog "github.com/hooklog/hooklog/producers/watermill"
	"github.com/hooklog/hooklog/schemas/api"
)

func start(t *testing.T) (*client.Client, *testutil.Server) {
	t.Parallel()
	server := testutil.StartServer(t)
	server.CreateWorkspace(`"id":42,"key":"acme"`)
	c, err := client.New(client.Config{URL: server.URL, Token: server.Token, RetryFor: client.Never})
	assert.NoError(t, err)
	return c, server
}

func publish(t *testing.T, c *client.Client, ids ...string) {
	t.Helper()
	var messages []*message.Message
	for _, id := range ids {
		messages = append(messages, message.NewMessage(id, fmt.Appendf(nil, `{"id": "<%s>"}`, id)))
	}
	assert.NoError(t, hooklog.NewPublisher(c, "acme").Publish("link.created", messages...))
}

func subscribe(t *testing.T, c *client.Client, config hooklog.SubscriberConfig) (*hooklog.Subscriber, <-chan *message.Message) {
	t.Helper()
	config.Logger = watermill.NopLogger{}
	subscriber := hooklog.NewSubscriber(c, config)
	t.Cleanup(func() { subscriber.Close() })
	messages, err := subscriber.Subscribe(t.Context(), "link.*")
	assert.NoError(t, err)
	return subscriber, messages
}

// receive wants the message with this id next, or with "" a closed channel.
func receive(t *testing.T, messages <-chan *message.Message, id string) *message.Message {
	t.Helper()
	select {
	case m := <-messages:
		if (m == nil) != (id == "") || m != nil && m.UUID != id {
			t.Fatalf("got %+v, want %q", m, id)
		}
		return m
	case <-time.After(testutil.Timeout):
		t.Fatalf("%q did not come", id)
		return nil
	}
}

func TestInsideARouter(t *testing.T) {
	c, server := start(t)
	receiver := testutil.NewReceiver(t)
	server.CreateWebhook("/v1/workspaces/42", receiver.URL, `"events":["qr.generated"],"ordered":true`)
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NopLogger{})
	assert.NoError(t, err)
	var handled []string
	subscriber := hooklog.NewSubscriber(c, hooklog.SubscriberConfig{NackDelay: time.Millisecond})
	router.AddHandler("qr", "link.*", subscriber, "qr.generated", hooklog.NewPublisher(c, ""), func(m *message.Message) ([]*message.Message, error) {
		if handled = append(handled, m.UUID); len(handled) == 2 {
			clear(m.Payload)
			return nil, errors.New("try again")
		}
		out := message.NewMessage("qr-"+m.UUID, m.Payload)
		out.Metadata = m.Metadata
		return []*message.Message{out}, nil
	})
	stopped := make(chan error, 1)
	go func() { stopped <- router.Run(context.Background()) }()
	<-router.Running()

	publish(t, c, "a", "b", "a", "c")
	for i, got := range receiver.WaitForRequests(3) {
		id := string(rune('a' + i))
		if e := got.Event(); e.ID != "qr-"+id || string(e.Data) != `{"id": "<`+id+`>"}` {
			t.Errorf("request %d: %s", i+1, got.Body)
		}
	}
	assert.NoError(t, errors.Join(router.Close(), <-stopped))
	if got := strings.Join(handled, ""); got != "abbc" {
		t.Errorf("handled %s", got)
	}
}

func TestResumingRepeatsWhatWasNotAcked(t *testing.T) {
	c, _ := start(t)
	config := hooklog.SubscriberConfig{Workspace: "42", Start: api.Now, PageSize: 1, Cursors: hooklog.CursorDir(t.TempDir())}
	subscriber, messages := subscribe(t, c, config)
	publish(t, c, "a", "b", "c")
	first := receive(t, messages, "a")
	if m := first.Metadata; m.Get(hooklog.TypeKey) != "link.created" || m.Get(hooklog.WorkspaceKey) != "42" || m.Get(hooklog.TimestampKey) == "" {
		t.Errorf("metadata %v", m)
	}
	first.Ack()
	unacked := receive(t, messages, "b")
	assert.NoError(t, subscriber.Close())
	receive(t, messages, "")
	if unacked.Context().Err() == nil {
		t.Error("closing left a message's context alive")
	}
	if _, err := subscriber.Subscribe(t.Context(), "*"); !errors.Is(err, hooklog.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}

	_, messages = subscribe(t, c, config)
	receive(t, messages, "b").Ack()
	receive(t, messages, "c").Ack()
}

func TestASubscriptionOutlastsARestartButNotARefusal(t *testing.T) {
	c, server := start(t)
	_, messages := subscribe(t, c, hooklog.SubscriberConfig{Workspace: "42"})
	server.Stop()
	server.Config.Listen = strings.TrimPrefix(server.URL, "http://")
	server.Start()
	server.Expect(202, "POST", "/v1/workspaces/42/events", `{"type":"link.created","id":"a","data":{}}`)
	m := receive(t, messages, "a")
	server.Expect(204, "DELETE", "/v1/workspaces/42", "")
	m.Ack()
	receive(t, messages, "")
	if _, err := hooklog.NewSubscriber(c, hooklog.SubscriberConfig{Workspace: "42"}).Subscribe(t.Context(), "*"); client.Status(err) != 404 {
		t.Errorf("a deleted workspace gave %v", err)
	}
}

func TestPublishErrorsNameTheMessage(t *testing.T) {
	c, _ := start(t)
	publisher := hooklog.NewPublisher(c, "42")
	good, foreign := message.NewMessage("good", []byte("{}")), message.NewMessage("foreign", []byte("{}"))
	foreign.Metadata.Set(hooklog.WorkspaceKey, "7")
	for want, err := range map[string]error{
		"message text: data":             publisher.Publish("a.b", good, message.NewMessage("text", []byte("hello"))),
		"message foreign: workspace_id":  publisher.Publish("a.b", good, foreign),
		"message good: type":             publisher.Publish("new orders", good),
		"message good: it has no worksp": hooklog.NewPublisher(c, "").Publish("a.b", good),
	} {
		if err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	assert.NoError(t, publisher.Close())
	if err := publisher.Publish("a.b", good); !errors.Is(err, hooklog.ErrClosed) {
		t.Errorf("after Close: %v", err)
	}
}

func TestThePoisonQueueKeepsAMessagesUUIDAndMetadata(t *testing.T) {
	c, _ := start(t)
	publisher := hooklog.NewPublisher(c, "acme")
	router := assert.Must(message.NewRouter(message.RouterConfig{}, watermill.NopLogger{}))
	router.AddMiddleware(assert.Must(middleware.PoisonQueue(publisher, "link.poisoned")))
	router.AddConsumerHandler("orders", "order.paid", hooklog.NewSubscriber(c, hooklog.SubscriberConfig{}), func(*message.Message) error {
		return errors.New("no such order")
	})
	stopped := make(chan error, 1)
	go func() { stopped <- router.Run(context.Background()) }()
	<-router.Running()
	_, messages := subscribe(t, c, hooklog.SubscriberConfig{})

	original := message.NewMessage("a", []byte(`{"id":1}`))
	original.Metadata = message.Metadata{"correlation_id": "c-1", "password_hash": "secret"}
	assert.NoError(t, publisher.Publish("order.paid", original))
	poisoned := receive(t, messages, "a")
	assert.Equal(t, string(poisoned.Payload), `{"id":1}`)
	for key, expected := range map[string]string{hooklog.TypeKey: "link.poisoned", "correlation_id": "c-1", middleware.ReasonForPoisonedKey: "no such order", "password_hash": ""} {
		assert.Equal(t, poisoned.Metadata.Get(key), expected, key)
	}
	poisoned.Ack()

	// On one topic, the UUID still makes a duplicate.
	assert.NoError(t, publisher.Publish("link.poisoned", original, message.NewMessage("b", []byte("{}"))))
	receive(t, messages, "b").Ack()
	assert.NoError(t, errors.Join(router.Close(), <-stopped))
}
