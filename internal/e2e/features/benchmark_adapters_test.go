package features

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"encoding/json/v2"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/internal/eventlog/logtest"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/outbox"
	"github.com/hooklog/hooklog/schemas/api"
	"github.com/hooklog/hooklog/schemas/record"
)

// These are the other ends of BenchmarkInterfaces' cases. The servers discard what
// they get, so that the figures are Hooklog's own; BenchmarkDrain in consumers/destination uses real ones.

func (t benchmarkRun) serveHTTP(handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.b.Cleanup(server.Close)
	return server.URL
}

// A destinationStarter starts a server, and returns the url and the config of its endpoint.
type destinationStarter func(benchmarkRun) (url, config string)

func startSyslogServer(t benchmarkRun) (url, config string) {
	listener := assert.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for connection, err := listener.Accept(); err == nil; connection, err = listener.Accept() {
			_, _ = io.Copy(io.Discard, connection)
			_ = connection.Close()
		}
	}()
	return "syslog://" + listener.Addr().String(), `{"max_message_bytes":1048576}`
}

const awsKeys = `"access_key_id":"test","secret_access_key":"` + token + `"`

func newS3Starter(format string) destinationStarter {
	return func(t benchmarkRun) (url, config string) {
		return t.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.Copy(io.Discard, r.Body)
			w.Header().Set("ETag", `"1"`)
		}), fmt.Sprintf(`{"bucket":"events","flush_seconds":1,"format":%q,%s}`, format, awsKeys)
	}
}

func startSQSServer(t benchmarkRun) (url, config string) {
	return t.serveHTTP(func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Entries []struct {
				ID   string `json:"Id"`
				Body string `json:"MessageBody"`
			}
		}
		_ = json.UnmarshalRead(r.Body, &request) // a missing result fails its delivery
		var results []string
		for _, entry := range request.Entries {
			results = append(results, fmt.Sprintf(`{"Id":%q,"MD5OfMessageBody":"%x"}`, entry.ID, md5.Sum([]byte(entry.Body))))
		}
		fmt.Fprintf(w, `{"Successful":[%s]}`, strings.Join(results, ","))
	}) + "/000000000000/events", "{" + awsKeys + "}"
}

func createKafkaTopic(t benchmarkRun) (url, config string) {
	brokers := logtest.Brokers(t.b)
	admin, topic := assert.Must(kadm.NewOptClient(kgo.SeedBrokers(brokers...))), logtest.Prefix(t.b, brokers)+".export"
	defer admin.Close()
	assert.Must(admin.CreateTopic(t.b.Context(), 1, 1, nil, topic))
	return "", fmt.Sprintf(`{"topic":%q,"brokers":%s,"tls":false}`, topic, assert.Must(json.Marshal(brokers)))
}

// prepareOutbox fills an outbox table, and returns the function that starts its relay.
func prepareOutbox(t benchmarkRun) func() {
	url, schema := os.Getenv("HOOKLOG_TEST_POSTGRES"), "test_"+strings.ToLower(rand.Text())
	if url == "" {
		t.b.Skip("needs HOOKLOG_TEST_POSTGRES; see .ci/postgres")
	}
	url += "?search_path=" + schema
	conn := assert.Must(pgx.Connect(t.b.Context(), url))
	assert.Must(conn.Exec(t.b.Context(), "CREATE SCHEMA "+schema+";"+outbox.Schema))
	t.b.Cleanup(func() {
		assert.Must(conn.Exec(context.Background(), "DROP SCHEMA "+schema+" CASCADE"))
		assert.NoError(t.b, conn.Close(context.Background()))
	})
	rows := mapSlice(t.events, func(e api.NewEvent) []any { return []any{"1", e.Type, string(e.Data)} })
	assert.Must(conn.CopyFrom(t.b.Context(), pgx.Identifier{"hooklog_outbox"}, []string{"workspace_id", "type", "data"}, pgx.CopyFromRows(rows)))
	return func() {
		result := make(chan error, 1)
		go func() {
			result <- outbox.Run(t.b.Context(), outbox.Config{Postgres: url, Publisher: t.client, Logger: slog.New(slog.DiscardHandler)})
		}()
		t.b.Cleanup(func() { assert.NoError(t.b, <-result) })
	}
}

// writeArchive writes the events as an export that has passed retention, and returns its path.
func (t benchmarkRun) writeArchive() string {
	var content []byte
	for index, e := range t.events {
		event := domain.Event{ID: fmt.Sprint("old-", index), Workspace: 1, Type: e.Type, Time: time.Date(2020, 3, 1, 0, 0, 0, 0, time.UTC), Data: e.Data}
		content = append((&record.Event{Envelope: event.Envelope(), Sequence: int64(index + 1)}).AppendSequenced(content), '\n')
	}
	path := filepath.Join(t.b.TempDir(), "export.ndjson")
	assert.NoError(t.b, os.WriteFile(path, content, 0o600))
	return path
}
