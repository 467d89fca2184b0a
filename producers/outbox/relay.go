// Package outbox publishes the rows of a PostgreSQL table as events, so that an
// application can commit a change and its event in one transaction.
//
// Each batch is one transaction: lock, select, publish, delete, commit. A crash
// before the commit publishes the rows again under the same event ids, which
// Hooklog deduplicates. A batch always starts at the oldest row, so order does
// not depend on the lock; the lock only spares concurrent relays that repetition.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/client"
	"github.com/hooklog/hooklog/schemas/api"
)

const (
	// DefaultPollInterval is used in place of LISTEN, since NOTIFY serializes the application's commits.
	DefaultPollInterval = 20 * time.Millisecond
	// batchTimeout bounds one transaction, and so how long a frozen relay holds up the others.
	batchTimeout = 30 * time.Second
	// throttleDelay is how long a workspace's rows are skipped after a 429.
	throttleDelay = time.Second
	maxRetryDelay = 5 * time.Second
)

// Publisher publishes events with a result for each. A *client.Client is one;
// give it client.Never, so that no transaction stays open through an outage.
type Publisher interface {
	PublishEach(ctx context.Context, events []api.NewEvent) ([]api.Published, error)
}

// Config is a relay's settings.
type Config struct {
	// Postgres is a connection string, as a URL or as keyword=value pairs.
	Postgres  string
	Publisher Publisher
	// PollInterval is how often an empty table is read; DefaultPollInterval if zero.
	PollInterval time.Duration
	// Logger is slog.Default() if nil.
	Logger *slog.Logger
}

type relay struct {
	Config
	// connected is set once the table has been read.
	connected bool
	retries   *backoff.ExponentialBackOff
	// throttledUntil is keyed by both the id and the key of a workspace, since rows may use either.
	throttledUntil map[string]time.Time
}

// Run relays rows until ctx ends, through outages of PostgreSQL and of Hooklog.
// It returns an error only for a mistake in the settings.
func Run(ctx context.Context, c Config) error {
	database, err := pgx.ParseConfig(c.Postgres)
	if err != nil {
		return fmt.Errorf("read the connection string: %w", err)
	}
	database.RuntimeParams["client_encoding"] = "UTF8"
	database.RuntimeParams["application_name"] = cmp.Or(database.RuntimeParams["application_name"], "hooklog outbox relay")
	database.ConnectTimeout = cmp.Or(database.ConnectTimeout, batchTimeout)
	c.PollInterval, c.Logger = cmp.Or(c.PollInterval, DefaultPollInterval), cmp.Or(c.Logger, slog.Default())
	r := &relay{Config: c, retries: backoff.NewExponentialBackOff(), throttledUntil: map[string]time.Time{}}
	r.retries.InitialInterval, r.retries.MaxInterval = 100*time.Millisecond, maxRetryDelay
	for {
		err := r.runSession(ctx, database)
		if ctx.Err() != nil {
			return nil
		}
		if fatal := r.explainFatal(err); fatal != nil {
			return fatal
		}
		delay := r.retries.NextBackOff()
		r.Logger.Warn("cannot relay the outbox; its rows are kept", "error", err, "retry_in", delay.Round(time.Millisecond))
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return nil
		}
	}
}

// explainFatal returns nil if retrying can cure err. Once the table has been
// read, a missing table or login is taken for a migration in progress.
func (r *relay) explainFatal(err error) error {
	if status := client.Status(err); status == http.StatusUnauthorized || status == http.StatusForbidden {
		return err
	}
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || r.connected {
		return nil
	}
	switch cause.Code[:2] { // the SQLSTATE class
	case "28", "3D": // authorization; database name
		return err
	case "42": // undefined table or column; missing privilege
		return fmt.Errorf(`%w; apply the output of "hooklog outbox schema" to this database, and grant the user access to both tables`, err)
	}
	return nil
}

// runSession relays batches over one connection, until an error.
func (r *relay) runSession(ctx context.Context, database *pgx.ConnConfig) error {
	conn, err := pgx.ConnectConfig(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	poll := time.NewTicker(r.PollInterval)
	defer poll.Stop()
	for {
		rowCount, err := r.relayBatch(ctx, conn)
		if err != nil {
			return err
		}
		if r.retries.Reset(); rowCount > 0 {
			continue
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// relayBatch returns how many rows it read.
func (r *relay) relayBatch(ctx context.Context, conn *pgx.Conn) (rowCount int, err error) {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	found, err := hasRows(ctx, conn)
	if err == nil && !r.connected {
		r.connected = true
		r.Logger.Info("relaying hooklog_outbox", "database", conn.Config().Database)
	}
	if !found {
		return 0, err
	}
	err = pgx.BeginTxFunc(ctx, conn, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error {
		if locked, err := tryLock(ctx, tx, batchTimeout); !locked {
			return err
		}
		maps.DeleteFunc(r.throttledUntil, func(_ string, until time.Time) bool { return time.Now().After(until) })
		rows, err := selectRows(ctx, tx, slices.Collect(maps.Keys(r.throttledUntil)))
		if rowCount = len(rows); rowCount == 0 {
			return err
		}
		publishedIDs, rejections, err := r.publishRows(ctx, rows)
		if err != nil {
			return err
		}
		if len(rejections) > 0 {
			r.Logger.Warn("moving rows to hooklog_outbox_rejected", "rows", len(rejections), "first_reason", rejections[0].reason)
		}
		return removeRows(ctx, tx, publishedIDs, rejections)
	})
	return rowCount, err
}

// publishRows leaves the rows of a throttled workspace out of both results.
func (r *relay) publishRows(ctx context.Context, rows []row) (publishedIDs []int64, rejections []rejection, err error) {
	events, rowIDs := make([]api.NewEvent, 0, len(rows)), make([]int64, 0, len(rows))
	for _, row := range rows {
		if row.dataBytes > domain.MaxEventBytes {
			reason := fmt.Sprintf("data: has %d bytes, over the limit of %d; publish ids or a link in place of large content", row.dataBytes, domain.MaxEventBytes)
			rejections = append(rejections, rejection{row.id, reason})
		} else {
			events, rowIDs = append(events, row.event), append(rowIDs, row.id)
		}
	}
	results, err := r.Publisher.PublishEach(ctx, events)
	if err != nil {
		return nil, nil, err
	}
	for i, result := range results {
		switch {
		case result.Error == nil:
			publishedIDs = append(publishedIDs, rowIDs[i])
		case result.Error.Status == http.StatusTooManyRequests:
			for _, name := range append(result.WorkspaceNames, strings.Trim(string(events[i].WorkspaceID), " ")) {
				r.throttledUntil[name] = time.Now().Add(throttleDelay)
			}
		default:
			rejections = append(rejections, rejection{rowIDs[i], result.Error.Detail})
		}
	}
	return publishedIDs, rejections, nil
}
