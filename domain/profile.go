package domain

import (
	"maps"
	"slices"
	"strings"
)

// Profile selects a workspace's defaults and access rules.
type Profile string

// The profiles. Each has a signing scheme of the same name as its default.
const (
	Elido      Profile = "elido"
	LinkHarbor Profile = "linkharbor"
	Standard   Profile = "standard"
	Svix       Profile = "svix"
)

// ProfileRules is all that differs between profiles, apart from the default scheme.
type ProfileRules struct {
	// AdminsOnly hides webhooks from viewers and editors.
	AdminsOnly bool
	// ReadOnlyKeys keeps workspace keys from making changes.
	ReadOnlyKeys bool
	// UpgradeEnablesAll makes a higher cap enable every disabled endpoint, not
	// only those that a lower cap disabled.
	UpgradeEnablesAll bool
	// WhiteLabel removes what belongs to other products: the built-in event
	// types, scrub rules, click counts and names. It also keeps system events
	// out of "*", and adds the workspace's key to envelopes.
	WhiteLabel bool
	// EndpointDefaults are the options that a new endpoint starts with.
	EndpointDefaults DeliveryOptions
}

var profiles = map[Profile]ProfileRules{
	Elido:      {},
	LinkHarbor: {AdminsOnly: true, ReadOnlyKeys: true, UpgradeEnablesAll: true},
	Standard:   {WhiteLabel: true},
	Svix:       {WhiteLabel: true, EndpointDefaults: DeliveryOptions{TimeoutSeconds: 30, DisableAfterSeconds: 120 * 3600}},
}

// Rules returns the profile's rules. An unknown profile has those of Elido.
func (p Profile) Rules() ProfileRules { return profiles[p] }

// ListProfiles returns the profiles' names in alphabetical order.
func ListProfiles() (names []string) {
	for p := range maps.Keys(profiles) {
		names = append(names, string(p))
	}
	slices.Sort(names)
	return names
}

// Validate rejects an unknown profile.
func (p Profile) Validate() error {
	if _, known := profiles[p]; !known {
		return InvalidField("profile", "must be one of %s", strings.Join(ListProfiles(), ", "))
	}
	return nil
}

// IsWhiteLabel reports whether w's profile is white-label. A nil Workspace is not.
func (w *Workspace) IsWhiteLabel() bool { return w != nil && w.Profile.Rules().WhiteLabel }

// Alias returns the Event.WorkspaceAlias of w's events.
func (w *Workspace) Alias() string {
	if w == nil || w.Key == "" || !w.IsWhiteLabel() {
		return ""
	}
	return w.Key
}
