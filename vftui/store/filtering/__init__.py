"""The fields of a rollout, stored or worked out, and the filter language over them."""
