package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/hooklog/hooklog/domain"
	"github.com/hooklog/hooklog/producers/commands"
	"github.com/hooklog/hooklog/projections/metadata"
	"github.com/hooklog/hooklog/schemas/api"
)

// HoldService manages the operator's hold on sending.
type HoldService struct {
	metadata *metadata.Metadata
	runner   commandRunner
}

func toAPIHold(h *domain.Hold) api.Hold {
	h = cmp.Or(h, &domain.Hold{})
	return api.Hold{Held: h.All || len(h.Types) > 0, Types: emptyIfNil(h.Types), Since: timeOrNil(h.Since)}
}

// Get returns the current hold.
func (s *HoldService) Get(scope Scope) (api.Hold, error) {
	if err := scope.Authorize(domain.ReadSystem); err != nil {
		return api.Hold{}, err
	}
	return toAPIHold(s.metadata.Hold()), nil
}

// IsHeld reports whether deliveries of eventType are held.
func (s *HoldService) IsHeld(eventType string) bool { return s.metadata.Hold().Covers(eventType) }

// Put stops sending the given types, or all types, and replaces any earlier hold.
func (s *HoldService) Put(ctx context.Context, scope Scope, in api.NewHold) (api.Hold, error) {
	types, err := parsePatterns(s.metadata, "types", in.Types)
	if err := cmp.Or(scope.Authorize(domain.Manage), err); err != nil {
		return api.Hold{}, err
	}
	if slices.Contains(types, "*") {
		types = nil
	}
	return s.saveHold(ctx, scope, domain.Hold{All: len(types) == 0, Types: types})
}

// Release ends the hold.
func (s *HoldService) Release(ctx context.Context, scope Scope) (api.Hold, error) {
	if err := scope.Authorize(domain.Manage); err != nil {
		return api.Hold{}, err
	}
	return s.saveHold(ctx, scope, domain.Hold{})
}

func (s *HoldService) saveHold(ctx context.Context, scope Scope, h domain.Hold) (api.Hold, error) {
	saved, err := s.runner.runAndPropagate(ctx, domain.Operator, commands.PutHold, commands.HoldWrite{By: scope.issuer(), Hold: h})
	return toAPIHold(saved), err
}
