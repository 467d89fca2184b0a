package domain

import "strings"

// The event types that Hooklog makes or acts on.
const (
	TypeAudit             = "audit.event"
	TypeClick             = "link.clicked"
	TypeClicksAggregated  = "link.clicked.aggregated"
	TypeMemberRemoved     = "member.removed"
	TypeMemberRoleChanged = "member.role_changed"
	TypeTest              = "webhook.test"
	TypeFailing           = "webhook.failing"
	TypeRecovered         = "webhook.recovered"
	TypeDisabled          = "webhook.disabled"
	TypeExhausted         = "delivery.exhausted"
)

// IsOwnType reports whether only Hooklog may make events of this type.
func IsOwnType(eventType string) bool {
	return eventType == TypeClicksAggregated || IsAlertType(eventType)
}

// IsAlertType reports whether the type reports an endpoint's own state. A
// failure to deliver such an event never makes another.
func IsAlertType(eventType string) bool {
	switch eventType {
	case TypeTest, TypeFailing, TypeRecovered, TypeDisabled, TypeExhausted:
		return true
	}
	return false
}

// Matches reports whether pattern (a type, "link.*" or "*") covers a type.
func Matches(pattern, eventType string) bool {
	if prefix, wild := strings.CutSuffix(pattern, "*"); wild {
		return strings.HasPrefix(eventType, prefix)
	}
	return pattern == eventType
}

// MatchesAny reports whether any of the patterns covers a type.
func MatchesAny(patterns []string, eventType string) bool {
	for _, p := range patterns {
		if Matches(p, eventType) {
			return true
		}
	}
	return false
}

// Families lists the groups of types that share an input topic.
var Families = []string{"link", "domain", "member", "audit", "workspace", "billing", "other"}

// FamilyOf returns the family that a type belongs to.
func FamilyOf(eventType string) string {
	resource, _, _ := strings.Cut(eventType, ".")
	switch resource {
	case "link", "domain", "member", "audit", "workspace", "billing":
		return resource
	case "invitation":
		return "member"
	case "subscription", "usage":
		return "billing"
	}
	return "other"
}

// TypeSeparators are the characters that "*" may follow in a pattern.
const TypeSeparators = ".:/"

// CutPattern returns the prefix of a pattern such as "order.*" or "*", and
// whether name is one.
func CutPattern(name string) (prefix string, isPattern bool) {
	prefix, isPattern = strings.CutSuffix(name, "*")
	if !isPattern || prefix != "" && !strings.Contains(TypeSeparators, prefix[len(prefix)-1:]) {
		return name, false
	}
	return prefix, true
}
