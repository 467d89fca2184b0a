package service

import (
	"cmp"
	"context"
	"strconv"

	"golang.org/x/sync/errgroup"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/domain/ingest"
)

// ItemResult is the result of one item of a partial batch.
type ItemResult struct {
	// ID is empty if the item was rejected before it had one.
	ID string
	// Err is nil if the event is durable.
	Err error
	// WorkspaceNames holds the id and any key of an overloaded workspace.
	WorkspaceNames []string
}

// validItems are events, each with the index of its ItemResult.
type validItems struct {
	events  []domain.Event
	indexes []int
}

func (v validItems) add(event domain.Event, index int) validItems {
	return validItems{append(v.events, event), append(v.indexes, index)}
}

// PublishEach is PublishBatch, except that an invalid item or an overloaded
// workspace rejects nothing else. A workspace's valid items are admitted together or not at all.
func (p Producer) PublishEach(ctx context.Context, body []byte, key string) (results []ItemResult, err error) {
	var valid validItems
	err = p.service.metadata.Scrubber().ParseEach(body, func(d ingest.Draft, err error) error {
		if err == nil {
			err = cmp.Or(deriveID(&d, key, len(results)), p.assignWorkspace(ctx, &d))
		}
		if err == nil {
			valid = valid.add(d.Event, len(results))
		} else if code := domain.ErrorCodeOf(err); code != domain.Invalid && code != domain.TooLarge {
			return err
		}
		results = append(results, ItemResult{ID: d.ID, Err: err})
		return nil
	})
	if err != nil || len(valid.events) == 0 {
		return results, err
	}
	if err := p.publishItems(ctx, valid, results); domain.ErrorCodeOf(err) != domain.Overloaded {
		return results, err
	}
	return results, p.publishByWorkspace(ctx, valid, results)
}

func (p Producer) publishItems(ctx context.Context, items validItems, results []ItemResult) error {
	err := p.service.publisher.Publish(ctx, items.events)
	for i, index := range items.indexes {
		results[index] = ItemResult{ID: items.events[i].ID, Err: err}
	}
	return err
}

// publishByWorkspace finds out which workspaces are overloaded, by publishing each one's items separately.
func (p Producer) publishByWorkspace(ctx context.Context, all validItems, results []ItemResult) error {
	byWorkspace := map[domain.WorkspaceID]validItems{}
	for i, event := range all.events {
		byWorkspace[event.Workspace] = byWorkspace[event.Workspace].add(event, all.indexes[i])
	}
	var group errgroup.Group
	for id, items := range byWorkspace {
		group.Go(func() error {
			if err := p.publishItems(ctx, items, results); domain.ErrorCodeOf(err) != domain.Overloaded {
				return err
			}
			names := []string{id.String()}
			if w := p.service.metadata.Workspace(id); w != nil && w.Key != "" {
				names = append(names, w.Key)
			}
			for _, index := range items.indexes {
				results[index].WorkspaceNames = names
			}
			return nil
		})
	}
	return group.Wait()
}

// deriveID gives the item at index an id from the request's Idempotency-Key, unless it has its own.
func deriveID(d *ingest.Draft, key string, index int) error {
	if d.ID != "" || key == "" {
		return nil
	}
	d.ID = key + ":" + strconv.Itoa(index+1)
	return checkIdempotencyKey(d.ID)
}
