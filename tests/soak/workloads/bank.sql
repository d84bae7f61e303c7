CREATE EXTENSION amcheck;
CREATE TABLE account (id int PRIMARY KEY, balance int NOT NULL);
INSERT INTO account SELECT id, 0 FROM generate_series(0, 999) id;
CREATE INDEX ON account (balance);
CREATE TABLE transfer (id int PRIMARY KEY, payer int, payee int, amount int);
CREATE INDEX ON transfer (payee);

-- The sleep leaves some of the emulated CPU to the kubelet and to Orlop.
CREATE FUNCTION pay(number int) RETURNS transfer LANGUAGE plpgsql AS $$
DECLARE made transfer;
BEGIN
    PERFORM pg_sleep(0.03);
    INSERT INTO transfer VALUES (number, random() * 999, random() * 999, 1 + random() * 9999)
        RETURNING * INTO made;
    UPDATE account SET balance = balance - made.amount WHERE id = made.payer;
    UPDATE account SET balance = balance + made.amount WHERE id = made.payee;
    RETURN made;
END $$;

-- They hold two thirds of the files, which every snapshot and restore would copy.
ALTER DATABASE template0 IS_TEMPLATE false;
ALTER DATABASE template1 IS_TEMPLATE false;
DROP DATABASE template0;
DROP DATABASE template1;
