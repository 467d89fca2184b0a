// Package migrate moves an embedded installation onto Kafka.
//
// It copies records and decides nothing, so ids, history and due times stay
// as they are. Only the routers' positions are written anew, since offsets
// differ between logs.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/hooklog/hooklog/internal/eventlog"
	"github.com/hooklog/hooklog/internal/eventlog/kafka"
	"github.com/hooklog/hooklog/internal/node"
	"github.com/hooklog/hooklog/schemas/topic"
)

// Run copies the stopped server's log in s.Data to the topics that s names,
// and returns the number of records. After an error it can be run again.
func Run(ctx context.Context, s node.Storage) (records int64, err error) {
	connection, err := s.Connection()
	if err != nil {
		return 0, err
	} else if len(connection.Brokers) == 0 {
		return 0, errors.New("say where to migrate to, with --brokers")
	}
	s.Brokers = nil
	if err := s.MustExist(); err != nil {
		return 0, err
	}
	lock, err := s.Lock()
	if err != nil {
		return 0, err
	}
	defer lock.Close()
	source, err := s.OpenEmbedded()
	if err != nil {
		return 0, err
	}
	defer source.Close()
	connection.Topics, connection.Partitions, connection.Logger = node.Topics(), source.Partitions(), s.Logger
	target, err := openTarget(ctx, connection)
	if err != nil {
		return 0, err
	}
	defer target.Close()
	if records, err = copyLog(ctx, source, target); err != nil {
		return 0, fmt.Errorf("%w; the data directory is unchanged, so serve from it or run this again", err)
	}
	// The old installation is shut before the new one opens: both would send.
	note := fmt.Sprintf("Migrated to the Kafka topics %s.* at %s.\n", connection.Prefix, time.Now().UTC().Format(time.RFC3339))
	if err := errors.Join(os.RemoveAll(s.Path(node.ProjectionsDir)), s.WriteFile(node.MigratedFile, note)); err != nil {
		return 0, err
	}
	return records, target.FinishImport(ctx)
}

// openTarget accepts topics that are new, or that an earlier try left unfinished.
func openTarget(ctx context.Context, c kafka.Config) (*kafka.Log, error) {
	log, err := kafka.Open(ctx, c)
	if err == nil {
		err = errors.Join(checkUnused(ctx, log, c.Prefix), log.Close())
	}
	if err != nil && !errors.Is(err, kafka.ErrUnfinished) {
		return nil, err
	}
	c.Topics, c.Importing = append(c.Topics, kafka.ImportTopic), true
	return kafka.Open(ctx, c)
}

func checkUnused(ctx context.Context, log eventlog.Log, prefix string) error {
	for n := range log.Partitions() {
		ends, err := log.Ends(ctx, eventlog.Streams(topic.All, n))
		if err != nil {
			return err
		}
		for s, end := range ends {
			if end > 0 {
				return fmt.Errorf("the topic %s.%s is in use; migrate onto new topics, with another --topic-prefix", prefix, s.Topic)
			}
		}
	}
	return nil
}
