"""Classes and topics from unlabelled samples that mix them in different shares."""
