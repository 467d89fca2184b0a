package features

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/segmentio/kafka-go"
	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/internal/cli"
	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/producers/watermill"
	"github.com/hooklog/hooklog/schemas/api"
)

// benchmarkRun is a fresh server with workspace 1, and the events of one measurement.
type benchmarkRun struct {
	*testutil.Server
	b      *testing.B
	client *client.Client
	events []api.NewEvent
}

const benchmarkWorkspace = "/v1/workspaces/1"

// A way prepares its work and returns the part to be timed.
type benchmarkCase struct {
	name    string
	prepare func(benchmarkRun) (timed func())
}

// BenchmarkInterfaces takes the same events in, or out, by every way that users
// have. Run it with -benchtime 1x.
func BenchmarkInterfaces(b *testing.B) {
	for _, w := range slices.Concat(inputCases, listOutputCases()) {
		for _, load := range []struct{ size, count int }{{200, 5000}, {200, 50_000}, {20 << 10, 300}, {20 << 10, 3000}, {256 << 10, 30}, {256 << 10, 300}} {
			b.Run(fmt.Sprintf("%s/%dB/%d", w.name, load.size, load.count), func(b *testing.B) {
				events := generateLinkEvents(load.size, load.count)
				for b.Loop() {
					b.StopTimer()
					t := newBenchmarkRun(b, w.name == "kafka", events)
					timed := w.prepare(t)
					b.StartTimer()
					timed()
					b.StopTimer()
					t.Stop()
					b.StartTimer()
				}
				b.ReportMetric(float64(b.N*load.count)/b.Elapsed().Seconds(), "events/s")
			})
		}
	}
}

func newBenchmarkRun(b *testing.B, onKafka bool, events []api.NewEvent) benchmarkRun {
	var options []testutil.Option
	if onKafka {
		options = append(options, testutil.WithKafka(b))
	}
	s := testutil.StartServer(b, options...)
	s.CreateWorkspace(`"id":1,"key":"bench"`)
	c, err := client.New(client.Config{URL: s.URL, Token: s.Token})
	assert.NoError(b, err)
	return benchmarkRun{s, b, c, slices.Clone(events)}
}

// generateLinkEvents makes events of at most size bytes of data, in many small members, half of it random.
func generateLinkEvents(size, count int) (events []api.NewEvent) {
	random, noise := rand.NewChaCha8([32]byte{}), make([]byte, 33)
	for i := range count {
		data := fmt.Appendf(nil, `{"id":%d,"items":[{}`, i%100)
		for n := 0; len(data) < size-95; n++ {
			_, _ = random.Read(noise)
			data = fmt.Appendf(data, `,{"n":%d,"title":"Café \"sale\"","sum":"%s"}`, n, base64.RawURLEncoding.EncodeToString(noise))
		}
		events = append(events, api.NewEvent{Type: "link.created", WorkspaceID: "1", Data: append(data, "]}"...)})
	}
	return events
}

func (t benchmarkRun) lines() []string {
	return mapSlice(t.events, func(e api.NewEvent) string {
		line, err := json.Marshal(e)
		assert.NoError(t.b, err)
		return string(line) + "\n"
	})
}

// receiver takes everything, and responds as a sink of that kind would.
func (t benchmarkRun) receiver(kind string) string {
	return t.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		_, _ = w.Write(sinks[kind].stored.Body)
	})
}

// queue makes a paused endpoint, and a function that waits until it has every event.
func (t benchmarkRun) queue(url, members string) (hook string, filled func()) {
	hook, _ = t.CreateWebhook(benchmarkWorkspace, url, `"status":"paused"`+members)
	return hook, func() {
		t.waitUntil(func() bool {
			return testutil.Call[api.Webhook](t.Client, "GET", hook, "").Pending >= int64(len(t.events))
		})
	}
}

// waitUntil asks more often than Eventually, whose pauses would show in the figures.
func (t benchmarkRun) waitUntil(done func() bool) {
	for deadline := time.Now().Add(testutil.Timeout); !done(); time.Sleep(2 * time.Millisecond) {
		assert.True(t.b, time.Now().Before(deadline), "the work did not end")
	}
}

func (t benchmarkRun) store() {
	_, err := t.client.Workspace("1").PublishBatch(t.b.Context(), t.events)
	assert.NoError(t.b, err)
}

func (t benchmarkRun) command(args ...string) {
	t.runLocalCommand(append(args, "--server", t.URL, "--token", t.Token, "-w", "1")...)
}

func (t benchmarkRun) runLocalCommand(args ...string) {
	var problems strings.Builder
	status := cli.Run(t.b.Context(), args, strings.NewReader(""), io.Discard, &problems)
	assert.True(t.b, status == 0, "%s", &problems)
}

// newInputCase is timed until the events have been routed.
func newInputCase(name, members string, prepare func(benchmarkRun) func()) benchmarkCase {
	return benchmarkCase{name, func(t benchmarkRun) func() {
		_, filled := t.queue(t.receiver(""), members)
		publish := prepare(t)
		return func() { publish(); filled() }
	}}
}

var inputCases = []benchmarkCase{
	newInputCase("http", "", func(t benchmarkRun) func() { return t.preparePosts(benchmarkWorkspace+"/events", t.lines()) }),
	newInputCase("svix", "", func(t benchmarkRun) func() {
		return t.preparePosts("/api/v1/app/bench/msg?with_content=false", mapSlice(t.events, func(e api.NewEvent) string {
			return fmt.Sprintf(`{"eventType":%q,"payload":%s}`, e.Type, e.Data)
		}))
	}),
	newInputCase("outbox", "", prepareOutbox),
	newInputCase("http-batch", "", batches),
	newInputCase("filter", `,"filter":"data.id >= 0 && size(data.items) > 0"`, batches),
	newInputCase("client", "", func(t benchmarkRun) func() {
		return func() {
			batcher := t.client.Workspace("1").NewBatcher(client.BatchConfig{})
			for _, e := range t.events {
				assert.NoError(t.b, batcher.Add(t.b.Context(), e))
			}
			assert.NoError(t.b, batcher.Close(t.b.Context()))
		}
	}),
	newInputCase("watermill-publish", "", func(t benchmarkRun) func() {
		messages := mapSlice(t.events, func(e api.NewEvent) *message.Message { return message.NewMessage("", message.Payload(e.Data)) })
		return func() {
			assert.NoError(t.b, watermill.NewPublisher(t.client, "1").Publish("link.created", messages...))
		}
	}),
	newInputCase("cli-publish", "", func(t benchmarkRun) func() {
		path := filepath.Join(t.b.TempDir(), "events.ndjson")
		assert.NoError(t.b, os.WriteFile(path, []byte(strings.Join(t.lines(), "")), 0o600))
		return func() { t.command("publish", path) }
	}),
	newInputCase("kafka", "", func(t benchmarkRun) func() {
		messages := mapSlice(t.lines(), func(line string) kafka.Message { return kafka.Message{Key: []byte("1"), Value: []byte(line)} })
		w := &kafka.Writer{
			Addr: kafka.TCP(t.Config.Brokers...), Topic: t.Config.TopicPrefix + ".events.link", Transport: &kafka.Transport{},
			Balancer: kafka.Murmur2Balancer{}, RequiredAcks: kafka.RequireAll, BatchSize: 1000, BatchBytes: 900_000, BatchTimeout: time.Millisecond,
		}
		t.b.Cleanup(func() { _ = w.Close() })
		return func() { assert.NoError(t.b, w.WriteMessages(t.b.Context(), messages...)) }
	}),
}

// preparePosts returns the function that posts each of bodies, 64 at a time.
func (t benchmarkRun) preparePosts(path string, bodies []string) func() {
	return func() {
		var callers errgroup.Group
		callers.SetLimit(64)
		for _, body := range bodies {
			callers.Go(func() error {
				response, err := t.Try("POST", path, body)
				if err == nil && response.Status != http.StatusAccepted {
					err = fmt.Errorf("status %d: %s", response.Status, response.Body)
				}
				return err
			})
		}
		assert.NoError(t.b, callers.Wait())
	}
}

func batches(t benchmarkRun) func() {
	var bodies []string
	for lines := range slices.Chunk(t.lines(), min(1000, (4<<20)/len(t.events[0].Data))) {
		bodies = append(bodies, strings.Join(lines, ""))
	}
	return func() {
		for _, body := range bodies {
			t.Expect(202, "POST", benchmarkWorkspace+"/events/batch", body)
		}
	}
}

// newDrainCase is timed from an endpoint's resumption until its queue is empty.
func newDrainCase(name, kind, members string) benchmarkCase {
	return benchmarkCase{name, func(t benchmarkRun) func() { return t.prepareDrain(t.receiver(kind), members) }}
}

// newDestinationCase is newDrainCase for a kind that needs a server of its own.
func newDestinationCase(name, kind string, start destinationStarter) benchmarkCase {
	return benchmarkCase{name, func(t benchmarkRun) func() {
		url, config := start(t)
		drain := t.prepareDrain(url, fmt.Sprintf(`,"kind":%q,"config":%s,"filter":"type != 'audit.event'"`, kind, config))
		if kind == "s3" {
			time.Sleep(1250 * time.Millisecond) // until the last flush interval has ended
		}
		return drain
	}}
}

func (t benchmarkRun) prepareDrain(url, members string) func() {
	hook, filled := t.queue(url, members)
	t.store()
	filled()
	return func() {
		t.Expect(200, "POST", hook+"/resume", "")
		t.waitUntilDelivered(hook)
	}
}

// waitUntilDelivered waits for an endpoint's queue to empty, without a failure.
func (t benchmarkRun) waitUntilDelivered(hook string) {
	t.waitUntil(func() bool { return testutil.Call[api.Webhook](t.Client, "GET", hook, "").Pending == 0 })
	assert.Equal(t.b, len(t.ListDeliveries(hook, "?status=failed&limit=1")), 0, "failed deliveries")
}

// newOutputCase is timed once the events are stored, beside an erased one, as on any partition of some age.
func newOutputCase(name string, read func(benchmarkRun)) benchmarkCase {
	return benchmarkCase{name, func(t benchmarkRun) func() {
		t.Expect(200, "DELETE", benchmarkWorkspace+"/events/"+t.Publish(benchmarkWorkspace, "page.published", "{}"), "")
		_, filled := t.queue(t.receiver(""), "")
		t.store()
		filled()
		return func() { read(t) }
	}}
}

func listOutputCases() []benchmarkCase {
	ways := []benchmarkCase{
		newDrainCase("deliver", "", ""),
		newDrainCase("ordering-key", "", `,"ordered":true,"ordering_key":"data.id"`),
		newDrainCase("ordered", "", `,"ordered":true`),
		newDrainCase("transform", "", `,"transform":"{'ref': data.id, 'items': data.items}"`),
		newDestinationCase("syslog", "syslog", startSyslogServer),
		newDestinationCase("s3", "s3", newS3Starter("json")),
		newDestinationCase("s3-ocsf", "s3", newS3Starter("ocsf")),
		newDestinationCase("sqs", "sqs", startSQSServer),
		newDestinationCase("kafka-sink", "kafka", createKafkaTopic),
		{"backfill", func(t benchmarkRun) func() {
			path := t.writeArchive()
			hook, _ := t.CreateWebhook(benchmarkWorkspace, t.receiver(""), "")
			return func() {
				t.command("replay", "--webhook", filepath.Base(hook), "--from", path, "--state", path+".state")
				t.waitUntilDelivered(hook)
			}
		}},
		{"check-export", func(t benchmarkRun) func() {
			path := t.writeArchive()
			return func() { t.runLocalCommand("check", "--export", path) }
		}},
		newOutputCase("check", func(t benchmarkRun) { t.runLocalCommand("check", "--data", t.Config.Data) }),
		newOutputCase("erase-few", func(t benchmarkRun) { t.command("erase", "--filter", "data.id == 7", "--yes") }),
		newOutputCase("erase-all", func(t benchmarkRun) { t.command("erase", "--filter", "data.id >= 0", "--yes") }),
		newOutputCase("replay", func(t benchmarkRun) {
			hook, _ := t.CreateWebhook(benchmarkWorkspace, t.receiver(""), "")
			t.command("replay", "--webhook", filepath.Base(hook), "--since", "1h")
			t.WaitUntilDrained(hook)
		}),
		newOutputCase("feed", func(t benchmarkRun) {
			n := 0
			for _, err := range t.client.Workspace("1").Feed(api.FeedQuery{Limit: api.MaxFeedPage}).Read(t.b.Context()) {
				assert.NoError(t.b, err)
				n++
			}
			assert.True(t.b, n >= len(t.events), "read %d events", n)
		}),
		newOutputCase("stream", func(t benchmarkRun) {
			request, err := http.NewRequestWithContext(t.b.Context(), "GET", t.URL+benchmarkWorkspace+"/events/stream?types=link.*&since=2020-01-01T00:00:00Z", nil)
			assert.NoError(t.b, err)
			request.Header.Set("Authorization", "Bearer "+t.Token)
			response, err := http.DefaultClient.Do(request)
			assert.NoError(t.b, err)
			defer response.Body.Close()
			for lines, n := bufio.NewReader(response.Body), 0; n < len(t.events); {
				line, err := lines.ReadString('\n')
				if assert.NoError(t.b, err); strings.HasPrefix(line, "data:") {
					n++
				}
			}
		}),
		newOutputCase("watermill-subscribe", func(t benchmarkRun) {
			subscriber := watermill.NewSubscriber(t.client, watermill.SubscriberConfig{Workspace: "1"})
			defer subscriber.Close()
			messages, err := subscriber.Subscribe(t.b.Context(), "link.*")
			assert.NoError(t.b, err)
			for range t.events {
				(<-messages).Ack()
			}
		}),
		newOutputCase("cancel", func(t benchmarkRun) { t.command("cancel", "--types", "link.*", "--since", "1h", "--yes") }),
		newOutputCase("cli-export", func(t benchmarkRun) {
			t.command("replay", "--since", "1h", "--to-file", filepath.Join(t.b.TempDir(), "export.ndjson"))
		}),
	}
	for _, kind := range []string{"splunk", "datadog", "elasticsearch", "otlp"} {
		ways = append(ways, newDrainCase(kind, kind, fmt.Sprintf(`,"kind":%q,"config":%s`, kind, sinks[kind].config)))
	}
	return ways
}
