CREATE TABLE customers (
    id         integer PRIMARY KEY,
    region     text,
    credit     numeric(15,2),
    changed_at timestamptz DEFAULT now()
);
CREATE TABLE orders (id integer PRIMARY KEY, customer integer, amount numeric(15,2));

INSERT INTO customers VALUES (1, 'North', 500), (2, 'South', 250);
INSERT INTO orders VALUES (10, 1, 100), (11, 1, 20.50), (12, 2, 7);
