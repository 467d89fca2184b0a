package domain

import (
	"crypto/sha256"
	"encoding/base32"
	"regexp"
	"strconv"
	"strings"
)

// Limits on the identifiers and metadata that callers attach to resources.
const (
	MaxUIDLength     = 256
	MaxMetadataBytes = 4096
)

// CheckUID validates an optional identifier that the caller chooses.
func CheckUID(field, uid string) error {
	isInvalid := func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && r != '_' && r != '-' && r != '.'
	}
	if len(uid) > MaxUIDLength || strings.ContainsFunc(uid, isInvalid) {
		return InvalidField(field, "must be up to %d letters, digits and _ - .", MaxUIDLength)
	}
	return nil
}

func checkMetadata(metadata map[string]string) error {
	size := 0
	for name, value := range metadata {
		size += len(name) + len(value)
	}
	if size > MaxMetadataBytes {
		return InvalidField("metadata", "its names and values have %d bytes; the limit is %d", size, MaxMetadataBytes)
	}
	return nil
}

// MessageIDPrefix starts the id of an event that is published through Svix's API.
const MessageIDPrefix = "msg_"

// DeriveMessageID returns the event id for a message's uid, so that the index
// of event ids also finds a message by its uid, and drops a repeated uid.
func DeriveMessageID(workspace WorkspaceID, uid string) string {
	var buffer [128]byte
	sum := sha256.Sum256(append(append(strconv.AppendInt(buffer[:0], int64(workspace), 10), ':'), uid...))
	const length = 27 // 135 bits, and the length of Svix's own ids
	return string(base32.StdEncoding.AppendEncode(append(buffer[:0], MessageIDPrefix...), sum[:20])[:len(MessageIDPrefix)+length])
}

var channelPattern = regexp.MustCompile(`^[A-Za-z0-9_.:-]{1,128}$`)

// CheckChannels validates the channels of an event or an endpoint.
func CheckChannels(channels []string) error {
	if len(channels) > MaxChannels {
		return InvalidField("channels", "has %d entries; the limit is %d", len(channels), MaxChannels)
	}
	for _, channel := range channels {
		if !channelPattern.MatchString(channel) {
			return InvalidField("channels", "each must be 1 to 128 letters, digits and _ - . :")
		}
	}
	return nil
}

const maxFeatureFlags = 10

// CheckFeatureFlags validates the flags of an event type or a portal link.
func CheckFeatureFlags(flags []string) (err error) {
	if len(flags) > maxFeatureFlags {
		return InvalidField("feature_flags", "has %d entries; the limit is %d", len(flags), maxFeatureFlags)
	}
	for i := 0; i < len(flags) && err == nil; i++ {
		err = CheckUID("feature_flags", flags[i])
	}
	return err
}
