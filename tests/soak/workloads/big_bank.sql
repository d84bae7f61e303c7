CREATE EXTENSION amcheck;
-- One account to a page, so that an emulated CPU can fill gigabytes. No 4 KiB of it is all zeros.
CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL, notes text) WITH (fillfactor = 10);
CREATE TABLE transfer (id int PRIMARY KEY, payer int, payee int, amount int);

CREATE PROCEDURE grow(mib int) LANGUAGE sql AS $$
    INSERT INTO account SELECT id, 0, repeat('x', 400)
        FROM generate_series((SELECT coalesce(max(id), 0) + 1 FROM account), mib * 128) id
$$;

-- The sleep leaves some of the emulated CPU to the kubelet and to Orlop.
CREATE FUNCTION pay(number int) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    others int := (SELECT max(id) - 1 FROM account);
    made transfer;
BEGIN
    PERFORM pg_sleep(0.03);
    INSERT INTO transfer
        VALUES (number, 1 + random() * others, 1 + random() * others, 1 + random() * 9999)
        RETURNING * INTO made;
    UPDATE account SET balance = balance - made.amount WHERE id = made.payer;
    UPDATE account SET balance = balance + made.amount WHERE id = made.payee;
    RETURN number;
END $$;

CREATE FUNCTION audit() RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (SELECT count(*) = max(id) FROM transfer), 'a gap in the transfers';
    ASSERT NOT EXISTS (
        SELECT FROM (SELECT id, balance FROM account WHERE balance <> 0
                     UNION ALL SELECT payer, amount FROM transfer
                     UNION ALL SELECT payee, -amount FROM transfer) entry
        GROUP BY id HAVING sum(balance) <> 0), 'balances that differ from the transfers';
    RETURN (SELECT count(*) FROM transfer);
END $$;

-- They hold two thirds of the files.
ALTER DATABASE template0 IS_TEMPLATE false;
ALTER DATABASE template1 IS_TEMPLATE false;
DROP DATABASE template0;
DROP DATABASE template1;
