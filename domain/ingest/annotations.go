package ingest

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/hooklog/hooklog/domain"
)

// readAnnotations sets d's channels and its scrubbed paths.
func (env *envelope) readAnnotations(d *Draft) error {
	var channels, scrubbed []string
	if raw := env.members[channelsMember]; raw != nil && json.Unmarshal(raw, &channels) != nil {
		return domain.InvalidField("channels", `must be a list of strings, such as ["eu"]`)
	} else if len(channels) > 0 {
		d.Annotate().Channels = channels
	}
	// An exported or handed-off event keeps its paths. Any other value is ignored.
	if raw := env.members[scrubbedMember]; raw != nil && json.Unmarshal(raw, &scrubbed) == nil {
		d.addScrubbedPaths(scrubbed)
	}
	return domain.CheckChannels(channels)
}

// readWatermill sets d's Watermill message, without the secrets in its metadata.
func (s *Scrubber) readWatermill(d *Draft) error {
	if d.rawWatermill == nil || string(d.rawWatermill) == "null" {
		return nil
	}
	if len(d.rawWatermill) > domain.MaxWatermillBytes {
		return domain.InvalidField("watermill", "the metadata is larger than %d KiB; move large values to the payload", domain.MaxWatermillBytes>>10)
	}
	scrubbed, paths, err := s.scrub(d.Type, "watermill", d.rawWatermill)
	var message domain.WatermillMessage
	if err != nil || json.Unmarshal(scrubbed, &message) != nil {
		return domain.InvalidField("watermill", "must be an object with uuid, a string, and metadata, an object of strings")
	}
	d.Annotate().Watermill = &message
	d.addScrubbedPaths(paths)
	return nil
}

// ScopeID returns an event id that is unique to the pair of scope and id:
// "<id>@<16 hex digits of the scope's SHA-256>", with the SHA-256 of id instead of
// id if the result would not be a valid event id.
func ScopeID(scope, id string) string {
	sum := sha256.Sum256([]byte(scope))
	suffix := "@" + hex.EncodeToString(sum[:8])
	if whole := id + suffix; CheckID(whole) == nil {
		return whole
	}
	sum = sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:]) + suffix
}
