package signing

import (
	"cmp"

	"github.com/hooklog/hooklog/domain"
)

// ForDelivery returns the scheme that d was last sent with, or else the endpoint's.
// It is nil if the endpoint is unsigned, or the operator has removed its scheme.
func (set *Set) ForDelivery(e *domain.Endpoint, d *domain.Delivery) *Scheme {
	if !e.Signed() {
		return nil
	}
	return cmp.Or(set.schemes[d.Scheme], set.schemes[e.Scheme])
}
