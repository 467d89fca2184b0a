package outbox_test

import (
	"context"
	"crypto/rand"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/producers/outbox"
	"github.com/hooklog/hooklog/schemas/api"
)

// fixture is a PostgreSQL schema with the outbox tables, and a server with workspaces 1 (key "acme") and 2.
type fixture struct {
	t                testing.TB
	postgres, schema string
	conn             *pgx.Conn
	server           *testutil.Server
	client           *client.Client
}

func newFixture(t testing.TB, options ...testutil.Option) *fixture {
	url := os.Getenv("HOOKLOG_TEST_POSTGRES")
	if url == "" && os.Getenv("CI") != "true" {
		t.Skip("needs HOOKLOG_TEST_POSTGRES; see .ci/postgres")
	}
	f := &fixture{t: t, schema: "test_" + strings.ToLower(rand.Text()), server: testutil.StartServer(t, options...)}
	f.postgres = url + "?search_path=" + f.schema
	f.conn = f.connect()
	f.execute("CREATE SCHEMA " + f.schema + ";" + outbox.Schema)
	t.Cleanup(func() { f.execute("DROP SCHEMA " + f.schema + " CASCADE") })
	f.server.CreateWorkspace(`"id":1,"key":"acme"`)
	f.server.CreateWorkspace(`"id":2`)
	f.client = assert.Must(client.New(client.Config{URL: f.server.URL, Token: f.server.Token, RetryFor: client.Never}))
	return f
}

func (f *fixture) connect() *pgx.Conn {
	conn := assert.Must(pgx.Connect(context.Background(), f.postgres))
	f.t.Cleanup(func() { conn.Close(context.Background()) })
	return conn
}

func (f *fixture) execute(sql string, arguments ...any) {
	f.t.Helper()
	_, err := f.conn.Exec(context.Background(), sql, arguments...)
	assert.NoError(f.t, err)
}

const insertRow = "INSERT INTO hooklog_outbox (workspace_id, type, data) VALUES ($1, $2, $3)"

// startRelay runs a relay until stop is called or the test ends.
func (f *fixture) startRelay(publisher outbox.Publisher) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error, 1)
	go func() {
		result <- outbox.Run(ctx, outbox.Config{
			Postgres: f.postgres + "&application_name=" + f.schema, Publisher: publisher, Logger: slog.New(slog.NewTextHandler(f.server, nil)),
		})
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		assert.NoError(f.t, <-result)
	})
	f.t.Cleanup(stop)
	return stop
}

func (f *fixture) waitForRowCount(expected int) {
	f.t.Helper()
	assert.WaitUntil(f.t, "the outbox to drain", func() bool {
		var rowCount int
		assert.NoError(f.t, f.conn.QueryRow(context.Background(), "SELECT count(*) FROM hooklog_outbox").Scan(&rowCount))
		return rowCount == expected
	})
}

// listData returns the data of a workspace's published events, in firehose order.
func (f *fixture) listData(workspace string) (data []string) {
	f.t.Helper()
	for cursor := ""; ; {
		page := testutil.Call[api.Feed](f.server.Client, "GET", "/v1/workspaces/"+workspace+"/events?limit=1000&types=invoice.*,link.*"+cursor, "")
		if len(page.Events) == 0 {
			return data
		}
		for _, e := range page.Events {
			data = append(data, string(e.Data))
		}
		cursor = "&after=" + page.NextCursor
	}
}

type publisherFunc func(ctx context.Context, events []api.NewEvent) ([]api.Published, error)

func (p publisherFunc) PublishEach(ctx context.Context, events []api.NewEvent) ([]api.Published, error) {
	return p(ctx, events)
}
