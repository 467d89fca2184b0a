package signing

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"strings"
	"uuid"

	"github.com/hooklog/hooklog/domain"
)

const uuidLength = 36

// uuidOf puts the id in a UUID's last seven bytes, and a hash of it in the
// rest, so that neighbours differ at a glance and a foreign UUID is no id. It
// is marked as version 4, which every validator accepts. Receivers store these:
// the mapping can never change.
func uuidOf(id domain.DeliveryID) string {
	var u uuid.UUID
	binary.BigEndian.PutUint64(u[8:], uint64(id))
	sum := sha256.Sum256(u[8:])
	copy(u[:9], sum[:])
	u[6] = u[6]&0x0f | 0x40
	u[8] = u[8]&0x3f | 0x80
	return u.String()
}

// ParseID reads a delivery id in any scheme's form.
func ParseID(text string) (domain.DeliveryID, bool) {
	digits, base := text, 10
	if len(text) == uuidLength {
		digits, base = text[21:23]+text[24:], 16
	}
	n, err := strconv.ParseUint(digits, base, 64)
	id := domain.DeliveryID(n)
	if err != nil || n == 0 || n > domain.MaxID || base == 16 && !strings.EqualFold(text, uuidOf(id)) {
		return 0, false
	}
	return id, true
}
