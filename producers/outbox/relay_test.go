package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/hooklog/hooklog/internal/testutil"
	"github.com/hooklog/hooklog/internal/testutil/assert"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/producers/outbox"
	"github.com/hooklog/hooklog/schemas/api"
)

func TestCommittedRowsKeepTheirBytes(t *testing.T) {
	f := newFixture(t)
	f.startRelay(f.client)
	const data = `{"z":12345678901234567890.10,"a":"\u00e9<é"}`
	f.execute("BEGIN; INSERT INTO hooklog_outbox VALUES ('1', 'invoice.paid', '{\"rolled\":\"back\"}'); ROLLBACK")
	f.execute(insertRow, "acme", "invoice.paid", data)
	f.waitForRowCount(0)
	assert.Equal(t, f.listData("1"), []string{data})
}

func TestATransactionThatCommitsLateIsPublished(t *testing.T) {
	f := newFixture(t)
	f.startRelay(f.client)
	late := assert.Must(f.connect().Begin(t.Context()))
	assert.Must(late.Exec(t.Context(), insertRow, "1", "invoice.paid", `{"n":1}`))
	f.execute(insertRow, "1", "invoice.paid", `{"n":2}`)
	f.waitForRowCount(0)
	assert.NoError(t, late.Commit(t.Context()))
	f.waitForRowCount(0)
	assert.Equal(t, f.listData("1"), []string{`{"n":2}`, `{"n":1}`})
}

func TestARecreatedTableRepeatsNoEventID(t *testing.T) {
	f := newFixture(t)
	f.startRelay(f.client)
	f.execute(insertRow, "1", "invoice.paid", `{"n":1}`)
	f.waitForRowCount(0)
	f.execute("DROP TABLE hooklog_outbox")
	assert.WaitUntil(t, "the relay to miss the table", func() bool { return strings.Contains(f.server.Logs(), "42P01") })
	f.execute(outbox.Schema)
	f.execute(insertRow, "1", "invoice.paid", `{"n":2}`)
	f.waitForRowCount(0)
	assert.Equal(t, f.listData("1"), []string{`{"n":1}`, `{"n":2}`})
}

// Three relays share a table. Of every four batches one fails before it is
// published, one loses its response, and one loses its database session.
func TestEachRowIsOneEventInOrderThroughFaults(t *testing.T) {
	testutil.OnBothLogs(t, func(t *testing.T, log testutil.Option) {
		f := newFixture(t, log)
		var batchCount atomic.Int64
		faulty := publisherFunc(func(ctx context.Context, events []api.NewEvent) ([]api.Published, error) {
			fault := batchCount.Add(1) % 4
			if fault == 1 {
				return nil, errors.New("connection refused")
			}
			results, err := f.client.PublishEach(ctx, events)
			switch fault {
			case 2:
				return nil, errors.New("connection reset")
			case 3:
				terminateSessions(f)
			}
			return results, err
		})
		for range 3 {
			f.startRelay(faulty)
		}
		var expected []string
		for n := range 1500 {
			expected = append(expected, fmt.Sprintf(`{"n":%d}`, n))
			f.execute(insertRow, []string{"1", "acme"}[n%2], []string{"invoice.paid", "link.created", "invoice.sent"}[n%3], expected[n])
		}
		f.waitForRowCount(0)
		assert.Equal(t, f.listData("1"), expected)
	})
}

func terminateSessions(f *fixture) {
	ctx := context.Background()
	conn := assert.Must(pgx.Connect(ctx, f.postgres))
	defer conn.Close(ctx)
	assert.Must(conn.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = $1", f.schema))
}

func TestARejectedRowIsSetAsideAndBlocksNothing(t *testing.T) {
	f := newFixture(t)
	rejected := [][4]string{ // workspace, type, data, and a part of the reason
		{"nobody", "invoice.paid", `{}`, "workspace_id"},
		{"", "invoice.paid", `{}`, "workspace_id"},
		{"1", "", `{}`, "type"},
		{"1", strings.Repeat("x", 1<<20), `{}`, "type"},
		{"1", "webhook.test", `{}`, "type"},
		{"1", "invoice.paid", `{"a":` + strings.Repeat("[", 100) + strings.Repeat("]", 100) + `}`, "levels"},
		{"1", "invoice.paid", `{"a":"` + strings.Repeat("x", 9<<20) + `"}`, "over the limit"},
	}
	var expected []string
	for i, row := range rejected {
		f.execute(insertRow, row[0], row[1], row[2])
		expected = append(expected, fmt.Sprintf(`{"n":%d}`, i))
		f.execute(insertRow, "1", "invoice.paid", expected[i])
	}
	f.startRelay(f.client)
	f.waitForRowCount(0)
	assert.Equal(t, f.listData("1"), expected)
	for _, row := range rejected {
		var reason string
		assert.NoError(t, f.conn.QueryRow(t.Context(),
			"SELECT reason FROM hooklog_outbox_rejected WHERE workspace_id = $1 AND type = $2 AND data::text = $3", row[0], row[1], row[2]).Scan(&reason))
		assert.Contains(t, reason, row[3])
	}
}

func TestLargeRowsGoInSeveralBatches(t *testing.T) {
	f := newFixture(t)
	f.execute(`INSERT INTO hooklog_outbox SELECT '1', 'invoice.paid', json_build_object('a', repeat('x', 250000)) FROM generate_series(1, 40)`)
	var largestBatch int
	stop := f.startRelay(publisherFunc(func(ctx context.Context, events []api.NewEvent) ([]api.Published, error) {
		largestBatch = max(largestBatch, len(events))
		return f.client.PublishEach(ctx, events)
	}))
	f.waitForRowCount(0)
	stop()
	assert.Equal(t, largestBatch, 8)
	assert.Equal(t, len(f.listData("1")), 40)
}

func TestAThrottledWorkspaceDelaysNoOther(t *testing.T) {
	f := newFixture(t)
	// The row under the key lies past the first batch, and must not overtake those under the id.
	f.execute(`INSERT INTO hooklog_outbox SELECT '1', 'invoice.paid', ('{"n":' || n || '}')::json FROM generate_series(1, 1000) n`)
	f.execute(insertRow, "acme", "invoice.paid", `{"n":1001}`)
	f.execute(insertRow, "2", "invoice.paid", `{}`)
	var released atomic.Bool
	f.startRelay(publisherFunc(func(ctx context.Context, events []api.NewEvent) ([]api.Published, error) {
		if events[0].WorkspaceID != "1" || released.Load() {
			return f.client.PublishEach(ctx, events)
		}
		results := make([]api.Published, len(events))
		for i := range results {
			results[i] = api.Published{Error: &api.Problem{Status: http.StatusTooManyRequests}, WorkspaceNames: []string{"1", "acme"}}
		}
		return results, nil
	}))
	f.waitForRowCount(1001)
	assert.Equal(t, f.listData("2"), []string{`{}`})
	released.Store(true)
	f.waitForRowCount(0)
	data := f.listData("1")
	assert.Equal(t, data[999:], []string{`{"n":1000}`, `{"n":1001}`})
}

func TestMistakenSettingsEndTheRelay(t *testing.T) {
	f := newFixture(t)
	f.execute(insertRow, "1", "invoice.paid", `{}`)
	stranger := assert.Must(client.New(client.Config{URL: f.server.URL, Token: "unknown"}))
	for expected, c := range map[string]outbox.Config{
		"connection string":     {Postgres: "postgres://:x", Publisher: f.client},
		"hooklog outbox schema": {Postgres: f.postgres + "_absent", Publisher: f.client},
		`role "nobody"`:         {Postgres: f.postgres + "&user=nobody", Publisher: f.client},
		"the token is unknown":  {Postgres: f.postgres, Publisher: stranger},
	} {
		assert.ErrorContains(t, outbox.Run(t.Context(), c), expected)
	}
	f.waitForRowCount(1)
}
