"""The papers' experiments on labelled tables, with the selection and models of the sensor."""
