package kafka

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/hooklog/hooklog/internal/eventlog"
)

// ImportTopic exists from before an import's first record until after its
// last, and keeps nodes off a log that is only half there. An import makes it
// by opening the log with it among the Topics.
var ImportTopic = eventlog.Topic{Name: "migrating"}

// ErrUnfinished means that an import into the log has begun and not ended.
var ErrUnfinished = errors.New("a migration onto these topics has not finished; run hooklog migrate again")

func (c Config) importTopic() string { return c.Prefix + "." + ImportTopic.Name }

func (l *Log) checkImported(ctx context.Context) error {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = []kmsg.MetadataRequestTopic{{Topic: new(l.cfg.importTopic())}}
	meta, err := req.RequestWith(ctx, l.admin)
	if err != nil {
		return err
	}
	for _, t := range meta.Topics {
		// Access may have been granted topic by topic, and so not to this one.
		if t.ErrorCode != kerr.UnknownTopicOrPartition.Code && t.ErrorCode != kerr.TopicAuthorizationFailed.Code {
			return ErrUnfinished
		}
	}
	return nil
}

// FinishImport deletes ImportTopic, and so lets nodes in.
func (l *Log) FinishImport(ctx context.Context) error {
	if _, err := kadm.NewClient(l.admin).DeleteTopic(ctx, l.cfg.importTopic()); err != nil {
		return fmt.Errorf("delete the topic %s: %w", l.cfg.importTopic(), err)
	}
	// The brokers hear of a deletion a moment after the controller confirms it.
	return retry(ctx, func() error { return l.checkImported(ctx) }, func(err error) bool { return errors.Is(err, ErrUnfinished) })
}
