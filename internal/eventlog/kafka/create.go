package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// requiredSettings decide which records Kafka keeps. The others are tuning, or
// are checked once the topic exists, so a managed Kafka may reject them.
var requiredSettings = []string{"cleanup.policy", "retention.ms", "retention.bytes"}

// createTopics tries again without any optional setting that the brokers reject.
func (p provisioner) createTopics(ctx context.Context, names []string, brokers int) error {
	partitions, replicas := cmp.Or(p.log.partitions, defaultPartitions), min(brokers, 3)
	settings := map[string]map[string]string{}
	for _, name := range names {
		settings[name] = topicSettings(p.compacted(name), replicas)
	}
	created, omitted := false, map[string]bool{}
	for len(settings) > 0 {
		resp, err := newCreateRequest(settings, partitions, replicas).RequestWith(ctx, p.log.admin)
		if err != nil {
			return fmt.Errorf("create topics: %w", err)
		}
		for _, t := range resp.Topics {
			err, message := kerr.ErrorForCode(t.ErrorCode), *cmp.Or(t.ErrorMessage, new(""))
			if created = created || err == nil; err == nil || errors.Is(err, kerr.TopicAlreadyExists) {
				delete(settings, t.Topic)
				continue
			}
			rejected := findRejectedSettings(settings[t.Topic], err, message)
			if len(rejected) == 0 {
				return fmt.Errorf("create topic %s: %w %s", t.Topic, err, message)
			}
			for _, key := range rejected {
				omitted[key] = true
				delete(settings[t.Topic], key)
			}
		}
	}
	if created {
		p.log.cfg.Logger.Info("made the topics", "prefix", p.log.cfg.Prefix, "partitions", partitions, "replicas", replicas)
	}
	if len(omitted) > 0 {
		p.log.cfg.Logger.Warn("Kafka rejected topic settings, so its defaults apply to them", "settings", slices.Sorted(maps.Keys(omitted)))
	}
	return nil
}

func newCreateRequest(settings map[string]map[string]string, partitions, replicas int) *kmsg.CreateTopicsRequest {
	req := kmsg.NewPtrCreateTopicsRequest()
	for name, values := range settings {
		t := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: int32(partitions), ReplicationFactor: int16(replicas)}
		for key, value := range values {
			t.Configs = append(t.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: key, Value: &value})
		}
		req.Topics = append(req.Topics, t)
	}
	return req
}

// findRejectedSettings returns the optional settings that a broker's message names, or all of them if it names none.
func findRejectedSettings(settings map[string]string, err error, message string) []string {
	if !errors.Is(err, kerr.PolicyViolation) && !errors.Is(err, kerr.InvalidConfig) && !errors.Is(err, kerr.InvalidRequest) {
		return nil
	}
	optional := slices.DeleteFunc(slices.Collect(maps.Keys(settings)), func(key string) bool { return slices.Contains(requiredSettings, key) })
	if named := slices.DeleteFunc(slices.Clone(optional), func(key string) bool { return !strings.Contains(message, key) }); len(named) > 0 {
		return named
	}
	return optional
}

func topicSettings(compacted bool, replicas int) map[string]string {
	settings := map[string]string{
		"cleanup.policy":         "delete",
		"retention.ms":           "-1",
		"retention.bytes":        "-1",
		"max.message.bytes":      "1048588",
		"message.timestamp.type": "CreateTime",
		"min.insync.replicas":    "2",
		// A stale replica must never lead, whatever the brokers' default.
		"unclean.leader.election.enable": "false",
		// Truncation frees whole segments.
		"segment.bytes": strconv.Itoa(128 << 20),
		"segment.ms":    millis(24 * time.Hour),
	}
	if replicas < 3 {
		// With no second copy to wait for, only an fsync makes a write durable.
		settings["min.insync.replicas"], settings["flush.messages"] = "1", "1"
	}
	if compacted {
		settings["cleanup.policy"] = "compact"
		// The newest segment is never compacted, and a takeover reads all of it.
		settings["segment.bytes"], settings["segment.ms"] = strconv.Itoa(4<<20), millis(time.Hour)
		// Every commit leaves a marker, which lingers this long after its records.
		settings["delete.retention.ms"] = millis(10 * time.Minute)
	}
	return settings
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
