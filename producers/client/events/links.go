package events

import "time"

// Link is a whole link.
type Link struct {
	ID              int64      `json:"id"`
	WorkspaceID     int64      `json:"workspace_id"`
	DomainID        int64      `json:"domain_id"`
	CreatedByUserID int64      `json:"created_by_user_id"`
	Slug            string     `json:"slug"`
	DestinationURL  string     `json:"destination_url"`
	Title           string     `json:"title"`
	Status          string     `json:"status"`
	Tags            Strings    `json:"tags"`
	ExpiresAt       *time.Time `json:"expires_at"`
	CreatedAt       time.Time  `json:"created_at"`
}

// Domain names a domain.
type Domain struct {
	DomainID int64  `json:"domain_id"`
	Hostname string `json:"hostname,omitempty"`
}

// The events of links, clicks, domains and pages.
type (
	LinkCreated Link
	LinkUpdated struct {
		Link
		AbuseStatus string `json:"abuse_status,omitempty"`
	}
	LinkDeleted           Link
	LinkExpired           Link
	LinkEncryptedCreated  Link
	LinkEncryptionRotated Link
	LinkCapReached        struct {
		Link
		Cap    int64 `json:"cap"`
		Clicks int64 `json:"clicks"`
	}
	LinkBroken struct {
		Link
		StatusCode   *int      `json:"status_code"`
		ErrorMessage string    `json:"error_message"`
		FirstSeenAt  time.Time `json:"first_seen_at"`
	}
	LinkClicked struct {
		LinkID int64 `json:"link_id"`
	}
	LinkClickedAggregated struct {
		LinkID      int64     `json:"link_id"`
		WindowStart time.Time `json:"window_start"`
		WindowEnd   time.Time `json:"window_end"`
		Clicks      int64     `json:"clicks"`
	}
	ConversionRecorded struct {
		LinkID       int64 `json:"link_id,omitempty"`
		ConversionID int64 `json:"conversion_id,omitempty"`
	}
	QRGenerated struct {
		LinkID int64 `json:"link_id,omitempty"`
		QRID   int64 `json:"qr_id,omitempty"`
	}
	AbuseFlagged struct {
		LinkID int64 `json:"link_id,omitempty"`
		FlagID int64 `json:"flag_id,omitempty"`
	}
	DomainVerified   Domain
	DomainSSLFailed  Domain
	DomainTLSRenewed Domain
	PagePublished    struct {
		PageID            int64  `json:"page_id"`
		Version           int64  `json:"version"`
		Checksum          string `json:"checksum"`
		PublishedByUserID int64  `json:"published_by_user_id"`
	}
	FormSubmitted struct {
		FormID       int64  `json:"form_id,omitempty"`
		PageID       int64  `json:"page_id,omitempty"`
		SubmissionID int64  `json:"submission_id,omitempty"`
		Values       Object `json:"values"`
	}
)

func (LinkCreated) TypeName() string           { return "link.created" }
func (LinkUpdated) TypeName() string           { return "link.updated" }
func (LinkDeleted) TypeName() string           { return "link.deleted" }
func (LinkExpired) TypeName() string           { return "link.expired" }
func (LinkEncryptedCreated) TypeName() string  { return "link.encrypted_created" }
func (LinkEncryptionRotated) TypeName() string { return "link.encryption_rotated" }
func (LinkCapReached) TypeName() string        { return "link.cap_reached" }
func (LinkBroken) TypeName() string            { return "link.broken" }
func (LinkClicked) TypeName() string           { return "link.clicked" }
func (LinkClickedAggregated) TypeName() string { return "link.clicked.aggregated" }
func (ConversionRecorded) TypeName() string    { return "conversion.recorded" }
func (QRGenerated) TypeName() string           { return "qr.generated" }
func (AbuseFlagged) TypeName() string          { return "abuse.flagged" }
func (DomainVerified) TypeName() string        { return "domain.verified" }
func (DomainSSLFailed) TypeName() string       { return "domain.ssl_failed" }
func (DomainTLSRenewed) TypeName() string      { return "domain.tls_renewed" }
func (PagePublished) TypeName() string         { return "page.published" }
func (FormSubmitted) TypeName() string         { return "form.submitted" }

func init() {
	register(
		LinkCreated{}, LinkUpdated{}, LinkDeleted{}, LinkExpired{}, LinkEncryptedCreated{},
		LinkEncryptionRotated{}, LinkCapReached{}, LinkBroken{}, LinkClicked{}, LinkClickedAggregated{},
		ConversionRecorded{}, QRGenerated{}, AbuseFlagged{}, DomainVerified{}, DomainSSLFailed{},
		DomainTLSRenewed{}, PagePublished{}, FormSubmitted{},
	)
}
